/* disk_watch.h: Detects when a running sandbox passes its disk quota.
 *
 * Linux has no quota that works without root and on any file system, so the sandbox's files are
 * measured. That is slow for a large tree, but the disk's free space is quick to read. A walk is
 * therefore due only when the free space has fallen by a good part of the sandbox's room, and the
 * less room there is, the more often the free space is read. */
#pragma once
#include <sys/types.h>

#include "workers/isolation/view.h"
#include "workers/launcher/disk/usage.h"

struct disk_watch {
    int folder_fd;
    int proc_fd; /* The sandbox's; -1 before it has had a job. */
    struct disk_parameters parameters;
    /* Called if the room runs out during a walk, to stop the writers. The walk then starts
     * again. */
    struct disk_progress on_overrun;

    struct disk_amount room;      /* At the last walk. */
    struct disk_amount taken;     /* What anyone has taken from the disk since then. */
    struct disk_amount available; /* At the last reading. */
    struct disk_amount home_max;  /* With no room, the home may shrink but not grow past this. */
    int64_t next_walk_ms;
    bool has_overrun;
};

enum disk_finding {
    DISK_WITHIN_QUOTA, /* Or it was over already, and has not grown. */
    DISK_OVER_QUOTA,
    DISK_RESERVE_FALLING, /* Something that cannot be seen in its files is using the reserve. */
};

/* Walks the files, and accepts whatever the sandbox has now. Call it first, once the first four
 * members are set, and again after writers were killed. */
void disk_watch_accept(struct disk_watch *watch);

/* Walks the files if that is due, or if `wanted` might not fit in the room. */
enum disk_finding disk_watch_check(struct disk_watch *watch, const struct disk_amount *wanted);

/* Walks them now. */
enum disk_finding disk_watch_measure(struct disk_watch *watch);

/* How soon the next check must come, while the sandbox has processes. */
int disk_watch_interval_ms(const struct disk_watch *watch);

/* Whether it is so far over its quota in that unit that new jobs must not write at all. */
bool disk_watch_is_far_over(const struct disk_watch *watch, enum disk_unit unit);
