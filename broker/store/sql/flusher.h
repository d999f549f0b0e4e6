/* flusher.h: Flushes a file to disk on another thread soon after it was written, so that the writer
 * need not wait for the disk. */
#pragma once

/* A flush starts this long after a write, so that it covers several. */
#define FLUSH_DELAY_MS 50

struct flusher;

/* The file must exist. The flusher opens and closes it, which would drop any POSIX lock that this
 * process holds on it. */
int flusher_new(const char *path, struct flusher **ret_flusher);

/* Flushes what is still due first. Accepts NULL. */
void flusher_free(struct flusher *flusher);

/* Call this after writing to the file. Accepts NULL. */
void flusher_note_write(struct flusher *flusher);
