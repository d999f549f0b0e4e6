/* disk_watch.h: Detects when a running sandbox passes its disk quota.
 *
 * Linux has no quota that works without root and on any file system, so we walk the sandbox's files
 * and measure them. That is slow for a large tree, but the disk's free space is quick to read. So a
 * walk is due only when the free space has fallen by a quarter of the sandbox's remaining room. The
 * less room there is, the more often the free space is read. */
#pragma once
#include <sys/types.h>

#include "workers/isolation/view.h"
#include "workers/launcher/disk/usage.h"

struct disk_watch {
    int folder_fd;
    int proc_fd; /* The sandbox's /proc. It is -1 until the sandbox has had a job. */
    struct disk_parameters parameters;
    /* Called if the room runs out during a walk, so that the writers can be stopped. The walk then
     * starts again. */
    struct disk_progress on_overrun;
    bool skips_own_files; /* As in unlinked.h. */

    struct disk_amount used;      /* What the last walk found. */
    struct disk_amount room;      /* The room that the sandbox had at the last walk. */
    struct disk_amount taken;     /* How far the disk's free space has fallen since then. */
    struct disk_amount available; /* The free space at the last reading. */
    /* While it has no room, the home may shrink, but may not grow past this. */
    struct disk_amount home_max;
    int64_t next_walk_ms;
    bool has_overrun;
};

enum disk_finding {
    /* This includes a sandbox that was already over its quota, and has not grown. */
    DISK_WITHIN_QUOTA,
    DISK_OVER_QUOTA,
    /* The disk's reserve is being used by something that the walk cannot see. */
    DISK_RESERVE_FALLING,
};

/* Gives the watching process, but none of its later children, a higher priority. It must react
 * quickly, because a writer can fill a small disk in a tenth of a second. This works only for root.
 */
void disk_watch_raise_priority(pid_t pid);

/* Walks the files, and accepts the sandbox's present size. Call it once the first four members are
 * set, and again after killing writers. */
void disk_watch_accept(struct disk_watch *watch);

/* Walks the files if that is due, or if `wanted` might not fit in the room. */
enum disk_finding disk_watch_check(struct disk_watch *watch, const struct disk_amount *wanted);

/* Walks the files now. */
enum disk_finding disk_watch_measure(struct disk_watch *watch);

/* Returns how soon the next check must come, while the sandbox has processes. */
int disk_watch_interval_ms(const struct disk_watch *watch);

/* Whether the sandbox is so far over its quota in that unit that new jobs must not write at all. */
bool disk_watch_is_far_over(const struct disk_watch *watch, enum disk_unit unit);
