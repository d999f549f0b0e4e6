/* bind_mounts.h: Mounts the host folders and programs that a profile grants into an executor's
 * root.
 *
 * Each is first cloned as a detached mount, while the host's files are still visible. It is
 * attached after the executor has left the host's root, when no path can lead outside any more. */
#pragma once

#include "workers/launcher/host/host.h"

#define BIND_MOUNTS_MAX 256

struct bind_mounts {
    const PbLayout *layout;
    int tree_fds[BIND_MOUNTS_MAX];
};

/* Reads the layout from a file that the worker wrote. Returns NULL if the file holds none. */
const PbLayout *bind_mounts_read_layout(int fd, struct arena *arena);

/* Whether a job could write to a folder of the host's users. */
bool bind_mounts_write_host(const PbLayout *layout);

/* Call this in the launcher, before it starts the executor. It clones the mounts whose id mapping
 * needs root. Call bind_mounts_done even if it fails. */
int bind_mounts_init(struct bind_mounts *bind_mounts, const struct host *host,
                     unsigned executor_number, struct failure *failure);
void bind_mounts_done(struct bind_mounts *bind_mounts);

/* Call this in the executor or the init process. It clones the other mounts, calls root_enter, and
 * attaches them all. */
int bind_mounts_enter_root(struct bind_mounts *bind_mounts, const struct host *host,
                           struct failure *failure);

/* Call this in a sandbox. It runs `cover`, which mounts the sandbox's writable folders, and then
 * attaches again any host folders that those have hidden. */
int bind_mounts_keep_in_view(const PbLayout *layout, int (*cover)(void *context), void *context);
