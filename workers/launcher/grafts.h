/* grafts.h: puts a layout's host folders and programs into a lane's root.
 *
 * Each is first cloned as a detached tree, while the host is still in view, and attached once the
 * lane has left the host's root, when no path can lead anywhere else. */
#pragma once

#include "workers/launcher/host/host.h"

#define GRAFTS_MAX 256

struct grafts {
    const PbLayout *layout;
    int tree_fds[GRAFTS_MAX];
};

/* From a file that the worker wrote; NULL if it holds none. */
const PbLayout *grafts_read_layout(int fd, struct arena *arena);

/* Whether a job could write to a folder of the host's users. */
bool grafts_write_host(const PbLayout *layout);

/* In the launcher, before it starts the lane. Clones the trees that need root to get their owner.
 * Call grafts_done even if it fails. */
int grafts_init(struct grafts *grafts, const struct host *host, unsigned lane_number,
                struct failure *failure);
void grafts_done(struct grafts *grafts);

/* In the lane or the keeper: clones the rest, does root_enter, and attaches them all. */
int grafts_enter_root(struct grafts *grafts, char *const *hidden_paths, struct failure *failure);

/* In a sandbox: runs `cover`, which mounts its writable folders, and puts back what they cover. */
int grafts_keep_in_view(const PbLayout *layout, int (*cover)(void *context), void *context);
