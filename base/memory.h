/* memory.h: Allocates heap memory without returning a failure.
 *
 * Every input is bounded before memory is taken for it, so a refused allocation means that the host
 * is exhausted. The process then stops, which callers already have to survive. */
#pragma once
#include <stddef.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Stops the process if `allocated` is NULL; else returns it. For the results of libraries. */
void *memory_require(void *allocated) __attribute__((returns_nonnull));

/* Zeroed. The caller frees the results of all of these. */
void *memory_new(size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t size) __attribute__((returns_nonnull));
char *string_copy(const char *text) __attribute__((returns_nonnull));
char *string_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
