#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

/* Under AddressSanitizer every allocation is its own block, so that overruns are detected. */
#ifdef __SANITIZE_ADDRESS__
#define SHARED_BLOCK_BYTES 0
#else
#define SHARED_BLOCK_BYTES 4032
#endif

struct block {
    struct block *next;
    alignas(max_align_t) char bytes[];
};

struct arena {
    struct block *blocks;
    char *spare;
    size_t spare_bytes;
    size_t shared_bytes; /* This is the total size of the blocks that small allocations share. */
};

struct arena *arena_new(void)
{
    return memory_new(sizeof(struct arena));
}

void arena_free(struct arena *arena)
{
    if (arena == NULL)
        return;
    while (arena->blocks != NULL) {
        struct block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    free(arena);
}

static char *block_add(struct arena *arena, size_t size)
{
    struct block *block = memory_resize(NULL, sizeof(*block) + size);

    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

/* Returns the size of the next shared block. The total grows by only half each time, because every
 * waiting job has an arena and doubling would waste memory. */
static size_t next_shared_bytes(const struct arena *arena)
{
    return arena->spare == NULL ? SHARED_BLOCK_BYTES / 4
                                : MIN(arena->shared_bytes / 2, SHARED_BLOCK_BYTES);
}

void *arena_take_raw(struct arena *arena, size_t size)
{
    if (size + 1 > SHARED_BLOCK_BYTES / 4)
        return block_add(arena, size);

    size_t aligned = (size / alignof(max_align_t) + 1) * alignof(max_align_t);
    if (aligned > arena->spare_bytes) {
        if (aligned > next_shared_bytes(arena))
            return block_add(arena, size);
        arena->spare_bytes = next_shared_bytes(arena);
        arena->spare = block_add(arena, arena->spare_bytes);
        arena->shared_bytes += arena->spare_bytes;
    }

    char *taken = arena->spare;
    arena->spare += aligned;
    arena->spare_bytes -= aligned;
    return taken;
}

void *arena_take(struct arena *arena, size_t size)
{
    return memset(arena_take_raw(arena, size), 0, size);
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    char *copy = arena_take_raw(arena, size + 1);

    if (size > 0)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

char *arena_string(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);

    char *text = arena_take_raw(arena, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_grow(struct arena *arena, void *array, size_t count, size_t element_size)
{
    /* The capacity is the next power of two, so it need not be stored. */
    if ((count & (count - 1)) != 0)
        return array;

    void *larger = arena_take(arena, (count > 0 ? 2 * count : 1) * element_size);
    if (count > 0)
        memcpy(larger, array, count * element_size);
    return larger;
}
