/* arena.h: An arena holds many allocations that are freed together, such as a message and all its
 * parts. */
#pragma once
#include <stddef.h>

#include "base/cleanup.h"

struct arena;

struct arena *arena_new(void) __attribute__((returns_nonnull));

/* Frees the arena and everything that was allocated in it. Accepts NULL. */
void arena_free(struct arena *arena);
DEFINE_RELEASE(struct arena *, arena_free)
#define AUTO_ARENA AUTO(arena_free)

/* Allocates zeroed memory that is aligned for any type. */
void *arena_take(struct arena *arena, size_t size) __attribute__((returns_nonnull));

/* Allocates memory without zeroing it, for a large buffer that is about to be filled. */
void *arena_take_raw(struct arena *arena, size_t size) __attribute__((returns_nonnull));

/* Copies the bytes, and adds a NUL after the last one. */
void *arena_copy(struct arena *arena, const void *bytes, size_t size);
char *arena_string(struct arena *arena, const char *text);
char *arena_format(struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Makes room for one more element in an array. The array must have been allocated only by this
 * function. */
void *arena_grow(struct arena *arena, void *array, size_t count, size_t element_size);

#define ARENA_APPEND(arena, array, count, element)                                             \
    do {                                                                                       \
        (array) = arena_grow((arena), (void *)(array), (count), sizeof(__typeof__(*(array)))); \
        (array)[(count)] = (element);                                                          \
        (count)++;                                                                             \
    } while (0)
