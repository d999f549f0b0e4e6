/* shelf_file.h: the file that identifies a folder of held sandboxes. workers/held/shelf.h has the
 * layout. The file holds the layout's version and a random id. */
#pragma once

#include "base/arena.h"
#include "base/identifier.h"

#define SHELF_LOCAL_NAME "local"
/* Not counting the local one. */
#define SHELVES_MAX 1024

char *shelf_file_path(const char *state_path, const char *name, struct arena *arena);

/* -ENODATA if the file is empty, and -EPROTO if it has another version. */
int shelf_file_read(const char *path, char ret_id[IDENTIFIER_SIZE]);

/* Writes the id to an empty file, and waits for the disk. */
int shelf_file_write(int fd, const char *id);
