/* selection.h: Chooses what a sandbox sees in /etc.
 *
 * Installed programs need the settings that came with their packages. Anything that an
 * administrator wrote may hold a secret, even if everyone can read it. So a sandbox sees only:
 *
 * - files that everyone can read, and that are exactly as their package installed them;
 * - a few files that the system generates, or without which a runtime cannot start;
 * - symbolic links that lead to something that the sandbox sees anyway;
 * - our own users, groups and hosts. */
#pragma once
#include <sys/types.h>

#include "base/index.h"
#include "proto/message.h"

struct etc_entry {
    const char *path; /* It starts with /etc. */
    mode_t mode;      /* The type of a file, a link or a folder, and the permissions. */
    Bytes content;    /* For a link, this is its target. */
};

struct etc_selection {
    struct etc_entry **entries; /* A folder comes before its contents. */
    size_t count;
    struct index by_path;
};

/* Returns a text that changes when a package is installed or removed, or when one of the files that
 * are always shown is edited. Returns NULL if a change is so recent that the next could be missed.
 */
char *etc_selection_fingerprint(struct arena *arena);

/* Reads the host's /etc. The entries are in the arena. */
void etc_selection_init(struct etc_selection *selection, struct arena *arena);
void etc_selection_done(struct etc_selection *selection);
