/* arena.h: An arena holds many allocations that are freed together, such as a message and all its
 * parts. */
#pragma once
#include <stddef.h>

#include "base/cleanup.h"

struct arena;

struct arena *arena_new(void) __attribute__((returns_nonnull));

/* Frees everything that was taken from the arena. Accepts NULL. */
void arena_free(struct arena *arena);
DEFINE_RELEASE(struct arena *, arena_free)
#define AUTO_ARENA AUTO(arena_free)

/* Zeroed, and aligned for any type. */
void *arena_take(struct arena *arena, size_t size) __attribute__((returns_nonnull));

/* Not zeroed: for large buffers that are about to be filled. */
void *arena_take_raw(struct arena *arena, size_t size) __attribute__((returns_nonnull));

/* A copy with a NUL after its last byte. */
void *arena_copy(struct arena *arena, const void *bytes, size_t size);
char *arena_string(struct arena *arena, const char *text);
char *arena_format(struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Makes room for one more element in an array that has only ever grown through this function. */
void *arena_grow(struct arena *arena, void *array, size_t count, size_t element_size);

#define ARENA_APPEND(arena, array, count, element)                                             \
    do {                                                                                       \
        (array) = arena_grow((arena), (void *)(array), (count), sizeof(__typeof__(*(array)))); \
        (array)[(count)] = (element);                                                          \
        (count)++;                                                                             \
    } while (0)
