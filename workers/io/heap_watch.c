#include "workers/io/heap_watch.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"

/* Java's messages start with the quote that ends the name of the thread which did not catch the
 * error. */
static const char messages[][HEAP_MESSAGE_BYTES_MAX] = {
    "\" java.lang.OutOfMemoryError: Java heap space",
    "\" java.lang.OutOfMemoryError: GC overhead limit exceeded",
    "java.lang.OutOfMemoryError thrown from the UncaughtExceptionHandler",
    "Allocation failed - JavaScript heap out of memory",
};

static bool has_message(const void *bytes, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(messages); i++)
        if (memmem(bytes, size, messages[i], strlen(messages[i])) != NULL)
            return true;
    return false;
}

void heap_watch_add(struct heap_watch *watch, Bytes output)
{
    size_t room = sizeof(watch->tail);
    size_t taken = MIN(output.len, room);
    char joined[2 * sizeof(watch->tail)];

    memcpy(mempcpy(joined, watch->tail, room), output.data, taken);
    watch->is_exhausted |=
        has_message(joined, room + taken) || has_message(output.data, output.len);
    memcpy(watch->tail, taken < room ? (uint8_t *)joined + taken : output.data + output.len - room,
           room);
}
