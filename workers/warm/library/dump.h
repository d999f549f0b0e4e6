/* dump.h: Writes the calling process's memory as a snapshot. The process must have one thread.
 * Nothing here uses the heap, so the heap is saved just as the caller left it. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "workers/warm/library/format.h"

struct dump;

/* Call this before the program reads its first file. It returns NULL if there is no memory. The
 * dump's own memory is not part of the snapshot. */
struct dump *dump_new(void);

/* The functions below return NULL, or the reason for their failure. */

/* Makes the snapshot valid only for as long as this file or folder is unchanged, or absent. */
const char *dump_depend_on(struct dump *dump, const char *path, enum file_use use);

/* The stack is saved from the caller's frame up. */
const char *dump_write(struct dump *dump, int fd, void (*resume)(const struct restoration *));

/* Reads a whole file in /proc. The text lasts until the next call, and is NULL on a failure. */
char *dump_read_proc(struct dump *dump, const char *path);

/* Reads a number in that base, and moves the text past it and the character after it. */
uint64_t number_take(char **text, unsigned base);
