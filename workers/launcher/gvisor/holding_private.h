/* holding_private.h: Declares what the parts of a held sandbox's supervisor share. */
#pragma once
#include "workers/launcher/disk/disk_watch.h"
#include "workers/launcher/gvisor/job.h"

/* These are the positions in the poll array. The jobs' sockets come after them. */
enum {
    WAITED_WORKER,
    WAITED_ARCHIVER,
    WAITED_SUSPENSION,
    WAITED_FIXED_COUNT
};

struct holding {
    struct supervisor supervisor;
    const struct order *hold;
    struct disk_watch disk;
    int worker_fd;
    int archiver_fd;
    int suspension_fd;
    bool wants_save;
    bool expects_loss;   /* A job has left something that a crash would lose. */
    unsigned violations; /* How often the disk limit was passed since the sandbox last had room. */

    /* This has spare room, because we may not have heard yet that the worker has closed some. */
    struct job *jobs[2 * HELD_EXECUTORS_MAX];
    size_t job_count;
    uint32_t last_job_id;

    int64_t next_disk_check_ms;
    int64_t next_memory_check_ms;
    int64_t next_footprint_ms;
};

/* holding.c */

/* Fills in all that the supervisor waits for, and returns how many that is. */
size_t holding_fill_waited(const struct holding *holding, struct pollfd *waited);

/* holding_limits.c */

/* Sets the limits of the sandbox's cgroup. */
int holding_set_limits(struct holding *holding);

/* These kill what has passed the limit. `wanted` is the room for a coming write, or NULL. */
void holding_check_disk(struct holding *holding, const struct disk_amount *wanted);
void holding_check_memory(struct holding *holding);

/* The first stops the processes, and waits until they have stopped. The second lets them go on,
 * unless the sandbox is suspended. */
void holding_freeze(void *context);
void holding_settle(struct holding *holding);

/* holding_archiver.c */

/* Accepts an archiver, and keeps the sandbox frozen until that hangs up. */
void holding_serve_archiver(struct holding *holding);
