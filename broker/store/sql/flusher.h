/* flusher.h: Flushes a file to disk on another thread soon after it was written, so that the writer
 * need not wait for the disk. */
#pragma once

/* How long writes gather before a flush begins. */
#define FLUSH_DELAY_MS 50

struct flusher;

/* The file must exist. It is also closed here, so the process must hold no POSIX lock on it. */
int flusher_new(const char *path, struct flusher **ret_flusher);

/* Flushes what is still due first. Accepts NULL. */
void flusher_free(struct flusher *flusher);

/* The file has been written. Accepts NULL. */
void flusher_note_write(struct flusher *flusher);
