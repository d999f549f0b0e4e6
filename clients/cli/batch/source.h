/* source.h: Reads the text of a batch file, which may be gzipped, without ever blocking. */
#pragma once
#include <event2/buffer.h>

#include "proto/error.h"

struct source;

/* Makes a source. The caller keeps the descriptor, and the name for error messages. */
struct source *source_new(int fd, const char *name);

/* Accepts NULL. */
void source_free(struct source *source);

/* Adds the next part, which may be empty. Returns -EAGAIN if the descriptor has to become readable
 * first, and -ENODATA at the end. Any other failure fills the error, and is -EPIPE if gzipped data
 * was only cut short. */
int source_read(struct source *source, struct evbuffer *into, struct error *error);
