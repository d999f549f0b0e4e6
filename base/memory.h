/* memory.h: Allocates heap memory, and stops the process if that fails.
 *
 * Every input is bounded before memory is allocated for it, so a failed allocation means that the
 * host has run out of memory. Clients and workers already have to survive the loss of a process. */
#pragma once
#include <stddef.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Returns `allocated`, or stops the process if it is NULL. Use it on the results of library
 * allocators. */
void *memory_require(void *allocated) __attribute__((returns_nonnull));

/* memory_new returns zeroed memory. The caller frees the results of all these functions. */
void *memory_new(size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t size) __attribute__((returns_nonnull));
char *string_copy(const char *text) __attribute__((returns_nonnull));
char *string_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
