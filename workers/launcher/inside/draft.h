/* draft.h: Writes a file in such a way that it is whole or absent, for readers too.
 *
 * The content goes to a file with no name, which then takes the path's place in one step. Where the
 * old file cannot be replaced, as in a `read_write` mount or when it has other hard links, the
 * finished draft is copied over it. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/arena.h"

enum draft_mode {
    DRAFT_REPLACE,   /* It takes the place of whatever is at the path, even a link. */
    DRAFT_OVERWRITE, /* It follows links, needs the right to write, and keeps the file's attributes.
                      */
    DRAFT_APPEND,    /* The same, but the finished draft is added to the file's end. */
};

struct draft {
    int fd; /* The caller writes the content here. */

    enum draft_mode mode;
    struct arena *arena;
    const char *path;
    const char *temporary_path; /* NULL while the draft has no name. */
    int old_fd;                 /* -1 if there is no file to write in place. */
    struct stat old;
    bool is_in_place;
};

#define AUTO_DRAFT __attribute__((cleanup(draft_done)))

/* Call draft_done even if it fails. */
int draft_open(struct draft *draft, const char *path, enum draft_mode mode);

/* If `permissions` is zero, an old file keeps its own and a new one gets 0644. */
int draft_commit(struct draft *draft, mode_t permissions, uint64_t *ret_size);

/* Drops a draft that was not committed. */
void draft_done(struct draft *draft);
