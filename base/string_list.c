#include "base/string_list.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

void string_list_add(struct string_list *list, struct arena *arena, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    ARENA_APPEND(arena, list->items, list->count,
                 arena_string(arena, memory_require(length >= 0 ? text : NULL)));
}

struct string_list string_list_copy(const struct string_list *list, struct arena *arena)
{
    struct string_list copy = {0};

    for (size_t i = 0; i < list->count; i++)
        string_list_add(&copy, arena, "%s", list->items[i]);
    return copy;
}

bool string_list_has(const struct string_list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (text_equal(list->items[i], text))
            return true;
    return false;
}

char **string_list_terminate(const struct string_list *list, struct arena *arena)
{
    char **terminated = arena_take(arena, (list->count + 1) * sizeof(*terminated));

    for (size_t i = 0; i < list->count; i++)
        terminated[i] = list->items[i];
    return terminated;
}

char *string_list_join(const struct string_list *list, const char *separator, struct arena *arena)
{
    size_t size = 1;

    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->items[i]) + strlen(separator);

    char *joined = arena_take(arena, size);
    char *end = joined;
    for (size_t i = 0; i < list->count; i++)
        end = stpcpy(stpcpy(end, i > 0 ? separator : ""), list->items[i]);
    return joined;
}
