/* sandbox_store_file.h: Reads and writes the file that identifies a worker's folder of held
 * sandboxes. workers/held/sandbox_store.h has the layout. The file holds the layout's version and a
 * random id. */
#pragma once

#include "base/arena.h"
#include "base/identifier.h"

#define SANDBOX_STORE_LOCAL_NAME "local"
/* The broker tracks this many sandbox stores besides the local one. */
#define SANDBOX_STORES_MAX 1024

char *sandbox_store_file_path(const char *state_path, const char *name, struct arena *arena);

/* Reads the store's id. Returns -ENODATA if the file is empty, and -EPROTO if it has another
 * version. */
int sandbox_store_file_read(const char *path, char ret_id[IDENTIFIER_SIZE]);

/* Writes the id to an empty file, and syncs it to disk. */
int sandbox_store_file_write(int fd, const char *id);
