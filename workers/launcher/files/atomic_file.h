/* atomic_file.h: Writes a file in such a way that it is whole or absent, for readers too.
 *
 * The content goes to a file with no name, which then takes the path's place in one step. Where the
 * old file cannot be replaced, as in a `read_write` mount or when it has other hard links, the
 * finished file is copied over it. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/arena.h"

/* A file has a name that starts with this, just before it replaces the old one. */
#define ATOMIC_FILE_PREFIX ".sandgate-"
/* This longer one tells a watcher that the file replaces no other. */
#define ATOMIC_FILE_NEW_PREFIX ATOMIC_FILE_PREFIX "new-"

enum atomic_file_mode {
    ATOMIC_FILE_REPLACE,   /* Replaces whatever is at the path, even a symbolic link. */
    ATOMIC_FILE_OVERWRITE, /* Follows links, needs the right to write, and keeps the file's
                              attributes. */
    ATOMIC_FILE_APPEND, /* Does the same, but adds the finished content to the end of the file. */
};

struct atomic_file {
    int fd; /* The caller writes the content here. */

    enum atomic_file_mode mode;
    struct arena *arena;
    const char *path;
    const char *temporary_path; /* NULL while the temporary file has no name. */
    int old_fd;                 /* -1 if there is no file to write in place. */
    struct stat old;
    bool is_in_place;
};

#define AUTO_ATOMIC_FILE __attribute__((cleanup(atomic_file_done)))

/* Call atomic_file_done even if it fails. */
int atomic_file_open(struct atomic_file *atomic, const char *path, enum atomic_file_mode mode);

/* Puts the content in place. If `permissions` is zero, an old file keeps its own, and a new one
 * gets 0644. */
int atomic_file_commit(struct atomic_file *atomic, mode_t permissions, uint64_t *ret_size);

/* Discards the content if it was not committed. */
void atomic_file_done(struct atomic_file *atomic);
