#include "workers/launcher/disk/disk_watch.h"

#include <sched.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "workers/launcher/disk/quota.h"
#include "workers/launcher/disk/unlinked.h"

#define NICENESS (-10)
#define INTERVAL_MIN_MS 1
#define INTERVAL_MAX_MS 500
/* Files are walked at least this often, because someone else's deletions can hide a sandbox's
 * growth in the free space. Walks take at most one part in WALK_COST_PART of the time. */
#define WALK_INTERVAL_MS 10000
#define WALK_COST_PART 200
/* A walk is due when a quarter of the sandbox's room may have been used. */
#define ROOM_PART 4

/* This is the most that a sandbox is expected to write in a millisecond. */
static const struct disk_amount each_ms = {{4 * MIB, 500}};
/* A full sandbox may still grow by this much, because deleting can need a lock file or an overlay's
 * whiteout first. */
static const struct disk_amount tolerance = {{256 * KIB, 16}};
static const struct disk_amount nothing = {0};

void disk_watch_raise_priority(pid_t pid)
{
    if (sched_setscheduler(pid, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){0}) == 0)
        setpriority(PRIO_PROCESS, (id_t)pid, NICENESS);
}

static void available_read(struct disk_watch *watch)
{
    struct disk_amount now = quota_available(watch->folder_fd, &watch->parameters);

    watch->taken =
        disk_sum(watch->taken, disk_most(disk_difference(watch->available, now), nothing));
    watch->available = now;
}

static void on_progress(void *context)
{
    struct disk_watch *watch = context;

    available_read(watch);
    if (disk_exceeds(watch->taken, disk_most(watch->room, tolerance)) &&
        !TAKE(watch->has_overrun, true))
        watch->on_overrun.notify(watch->on_overrun.context);
}

/* `taken` counts from the start of the walk that succeeds. */
static int usage_measure(struct disk_watch *watch, struct quota_usage *ret_usage)
{
    struct disk_amount before = watch->taken;

    watch->has_overrun = false;
    int status =
        quota_measure(watch->folder_fd, &(struct disk_progress){on_progress, watch}, ret_usage);
    if (status < 0 && !watch->has_overrun)
        watch->on_overrun.notify(watch->on_overrun.context);
    if (status < 0 || watch->has_overrun) {
        available_read(watch);
        before = watch->taken;
        status = quota_measure(watch->folder_fd, NULL, ret_usage);
    }
    watch->taken = disk_difference(watch->taken, before);

    struct stat facts;
    if (status == 0 && watch->proc_fd >= 0 && fstat(watch->folder_fd, &facts) == 0)
        ret_usage->home = disk_sum(ret_usage->home, unlinked_measure(watch->proc_fd, facts.st_dev,
                                                                     watch->skips_own_files));
    return status;
}

/* Returns whether the home has grown in bytes or inodes while it had no room for those. */
static bool growth_judge(struct disk_watch *watch, struct disk_amount home)
{
    bool is_over = false;

    for (enum disk_unit unit = 0; unit < DISK_UNIT_COUNT; unit++) {
        int64_t *most = &watch->home_max.of[unit];
        int64_t tolerated = home.of[unit] + tolerance.of[unit];
        bool has_grown = watch->room.of[unit] < 0 && home.of[unit] > *most;

        is_over |= has_grown;
        *most = watch->room.of[unit] >= 0 || has_grown ? tolerated : MIN(*most, tolerated);
    }
    return is_over;
}

enum disk_finding disk_watch_measure(struct disk_watch *watch)
{
    int64_t started_ms = clock_steady_ms();
    bool is_falling = watch->available.of[DISK_BYTES] < 0 &&
                      watch->taken.of[DISK_BYTES] > tolerance.of[DISK_BYTES];
    struct quota_usage usage = {0};
    int status = usage_measure(watch, &usage);

    watch->next_walk_ms = clock_steady_ms() +
                          MAX(WALK_INTERVAL_MS, (clock_steady_ms() - started_ms) * WALK_COST_PART);
    /* A tree that cannot be measured counts as over its quota, since it could hold anything. */
    if (status < 0) {
        watch->room = disk_scale(tolerance, -1, 1);
        return DISK_OVER_QUOTA;
    }

    struct disk_amount used = watch->used = quota_total(&usage);
    quota_record(watch->folder_fd, &watch->parameters, used);
    watch->room = disk_least(quota_limit_room(&watch->parameters, used),
                             quota_share_room(watch->folder_fd, &watch->parameters, used));
    if (growth_judge(watch, usage.home))
        return DISK_OVER_QUOTA;
    return is_falling ? DISK_RESERVE_FALLING : DISK_WITHIN_QUOTA;
}

/* The result of the walk is ignored, but the present size becomes the one that later growth is
 * judged against. */
void disk_watch_accept(struct disk_watch *watch)
{
    watch->available = quota_available(watch->folder_fd, &watch->parameters);
    disk_watch_measure(watch);
}

enum disk_finding disk_watch_check(struct disk_watch *watch, const struct disk_amount *wanted)
{
    available_read(watch);

    bool is_due =
        disk_exceeds(watch->taken, disk_most(disk_scale(watch->room, 1, ROOM_PART), tolerance)) ||
        (wanted != NULL && disk_exceeds(disk_sum(watch->taken, *wanted), watch->room)) ||
        clock_steady_ms() >= watch->next_walk_ms;
    return is_due ? disk_watch_measure(watch) : DISK_WITHIN_QUOTA;
}

int disk_watch_interval_ms(const struct disk_watch *watch)
{
    int64_t interval_ms = INTERVAL_MAX_MS;

    for (enum disk_unit unit = 0; unit < DISK_UNIT_COUNT; unit++)
        interval_ms =
            MIN(interval_ms, (watch->room.of[unit] - watch->taken.of[unit]) / each_ms.of[unit]);
    return (int)MAX(interval_ms, INTERVAL_MIN_MS);
}

bool disk_watch_is_far_over(const struct disk_watch *watch, enum disk_unit unit)
{
    return watch->available.of[unit] < 0 ||
           (watch->room.of[unit] < 0 &&
            -watch->room.of[unit] > quota_overshoot(watch->folder_fd, &watch->parameters).of[unit]);
}
