#include "base/words.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

void words_add(struct words *words, struct arena *arena, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    ARENA_APPEND(arena, words->items, words->count,
                 arena_string(arena, memory_require(length >= 0 ? text : NULL)));
}

bool words_have(const struct words *words, const char *text)
{
    for (size_t i = 0; i < words->count; i++)
        if (text_equal(words->items[i], text))
            return true;
    return false;
}

char **words_terminate(const struct words *words, struct arena *arena)
{
    char **terminated = arena_take(arena, (words->count + 1) * sizeof(*terminated));

    for (size_t i = 0; i < words->count; i++)
        terminated[i] = words->items[i];
    return terminated;
}

char *words_join(const struct words *words, const char *separator, struct arena *arena)
{
    size_t size = 1;

    for (size_t i = 0; i < words->count; i++)
        size += strlen(words->items[i]) + strlen(separator);

    char *joined = arena_take(arena, size);
    char *end = joined;
    for (size_t i = 0; i < words->count; i++)
        end = stpcpy(stpcpy(end, i > 0 ? separator : ""), words->items[i]);
    return joined;
}
