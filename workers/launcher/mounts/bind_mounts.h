/* bind_mounts.h: Mounts the host folders and programs that a profile grants into an executor's
 * root.
 *
 * Each is first cloned as a detached tree, while the host is still in view, and attached once the
 * executor has left the host's root, when no path can lead anywhere else. */
#pragma once

#include "workers/launcher/host/host.h"

#define BIND_MOUNTS_MAX 256

struct bind_mounts {
    const PbLayout *layout;
    int tree_fds[BIND_MOUNTS_MAX];
};

/* From a file that the worker wrote; NULL if it holds none. */
const PbLayout *bind_mounts_read_layout(int fd, struct arena *arena);

/* Whether a job could write to a folder of the host's users. */
bool bind_mounts_write_host(const PbLayout *layout);

/* In the launcher, before it starts the executor. Clones the trees that need root to get their
 * owner. Call bind_mounts_done even if it fails. */
int bind_mounts_init(struct bind_mounts *bind_mounts, const struct host *host,
                     unsigned executor_number, struct failure *failure);
void bind_mounts_done(struct bind_mounts *bind_mounts);

/* In the executor or the init process: clones the rest, does root_enter, and attaches them all. */
int bind_mounts_enter_root(struct bind_mounts *bind_mounts, char *const *hidden_paths,
                           struct failure *failure);

/* In a sandbox: runs `cover`, which mounts its writable folders, and puts back what they cover. */
int bind_mounts_keep_in_view(const PbLayout *layout, int (*cover)(void *context), void *context);
