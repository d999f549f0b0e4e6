/* string_list.h: A string list is a growing array of strings in an arena. A zeroed list is
 * empty. */
#pragma once

#include <stdbool.h>

#include "base/arena.h"

struct string_list {
    char **items;
    size_t count;
};

void string_list_add(struct string_list *list, struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

struct string_list string_list_copy(const struct string_list *list, struct arena *arena);

bool string_list_has(const struct string_list *list, const char *text);

char *string_list_join(const struct string_list *list, const char *separator, struct arena *arena);

/* Returns a NULL-terminated copy of the list, in the form that exec takes. */
char **string_list_terminate(const struct string_list *list, struct arena *arena);
