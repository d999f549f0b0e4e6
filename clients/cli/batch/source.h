/* source.h: Reads the bytes of a batch file, which may be gzipped, without ever blocking. */
#pragma once

#include <event2/buffer.h>

struct source;

/* Makes a source. The caller keeps ownership of the descriptor. */
struct source *source_new(int fd);

/* Accepts NULL. */
void source_free(struct source *source);

/* Adds the next part, which may be empty. Returns -EAGAIN if the descriptor has to become readable
 * first, -ENODATA at the end, and -EBADMSG if gzipped data is damaged or cut short. */
int source_read(struct source *source, struct evbuffer *into);
