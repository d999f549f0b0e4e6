#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *memory_require(void *allocated)
{
    if (allocated == NULL) {
        fputs("sandgate: out of memory\n", stderr);
        abort();
    }
    return allocated;
}

void *memory_new(size_t size)
{
    return memory_require(calloc(1, size > 0 ? size : 1));
}

void *memory_resize(void *block, size_t size)
{
    return memory_require(realloc(block, size > 0 ? size : 1));
}

char *string_copy(const char *text)
{
    return memory_require(strdup(text));
}

char *string_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return memory_require(length < 0 ? NULL : text);
}
