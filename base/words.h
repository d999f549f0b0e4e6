/* words.h: a list of texts in an arena. A zeroed one is empty. */
#pragma once

#include <stdbool.h>

#include "base/arena.h"

struct words {
    char **items;
    size_t count;
};

void words_add(struct words *words, struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

bool words_have(const struct words *words, const char *text);

char *words_join(const struct words *words, const char *separator, struct arena *arena);

/* A copy of the list with a NULL at its end, as exec wants it. */
char **words_terminate(const struct words *words, struct arena *arena);
