/* Holds a held gVisor sandbox to its memory and disk limits. */
#include "base/clock.h"
#include "workers/launcher/disk/quota.h"
#include "workers/launcher/gvisor/holding_private.h"

/* At the memory limit, the agent kills the largest process. The host's kernel could only kill the
 * whole sandbox, so it waits until this much more is in use, and an eighth of the limit. That
 * includes gVisor's own memory. */
#define SPARE_MEMORY_BYTES (128 * MIB)
/* A process's memory is free this soon after it has been killed. */
#define KILL_PAUSE_MS 300
/* All the programs are killed once the disk limit has been passed this often in a row. */
#define VIOLATIONS_MAX 3
/* The agent may leave the processes running for this long, or while the disk loses this much. */
#define UNANSWERED_GRACE_MS 500
#define UNANSWERED_BYTES_MAX ((int64_t)(64 * MIB))

static void kernel_end(struct holding *holding)
{
    runsc_stop(&holding->supervisor.runsc);
    holding->supervisor.is_lost = true;
}

static int64_t free_bytes(const struct holding *holding)
{
    return quota_available(holding->disk.folder_fd, &holding->disk.parameters).of[DISK_BYTES];
}

/* Waits for the agent to stop some processes. An image's root may have stopped the agent instead,
 * so the kernel is ended if the disk goes on filling meanwhile. */
static void stopping_await(struct holding *holding)
{
    struct supervisor *supervisor = &holding->supervisor;
    int64_t lowest_bytes = free_bytes(holding) - UNANSWERED_BYTES_MAX;
    int64_t since_ms = clock_steady_ms();

    while (supervisor->unanswered > 0 && !supervisor->is_lost) {
        int64_t waited_ms = clock_steady_ms() - since_ms;

        if (waited_ms > ANSWER_TIMEOUT_MS ||
            (waited_ms > UNANSWERED_GRACE_MS && free_bytes(holding) < lowest_bytes))
            kernel_end(holding);
        else
            supervisor_turn(supervisor, NULL, 0, TICK_MS);
    }
}

void holding_freeze(void *context)
{
    struct holding *holding = context;

    if (holding->supervisor.runsc.init_fd < 0)
        return;
    supervisor_freeze(&holding->supervisor, true);
    stopping_await(holding);
}

void holding_settle(struct holding *holding)
{
    supervisor_freeze(&holding->supervisor, holding->suspension_fd >= 0);
}

/* The host sees only that gVisor writes, and not for which process. So the jobs that somebody waits
 * for are killed first, and an idle server is spared. If there are none, or if that did not help,
 * all the programs are killed. A file operation whose room was checked before it began goes on. */
static void writers_kill(struct holding *holding)
{
    struct supervisor *supervisor = &holding->supervisor;
    bool kills_all = true;

    for (size_t i = 0; i < holding->job_count; i++)
        if (job_runs_program(holding->jobs[i]) && !holding->jobs[i]->order.is_background)
            kills_all = holding->violations >= VIOLATIONS_MAX;
    for (size_t i = 0; i < holding->job_count; i++) {
        struct job *job = holding->jobs[i];

        if (job_runs_program(job) && (kills_all || !job->order.is_background)) {
            job_note_ending(job, ENDING_DISK_LIMIT);
            supervisor_ask(supervisor, FRAME_KILL, job->id);
        }
    }
    if (kills_all)
        supervisor_ask(supervisor, FRAME_KILL_ALL, 0);
    stopping_await(holding);
}

void holding_check_disk(struct holding *holding, const struct disk_amount *wanted)
{
    bool forbade_writing = disk_watch_is_far_over(&holding->disk, DISK_BYTES);

    if (disk_watch_check(&holding->disk, wanted) == DISK_OVER_QUOTA) {
        holding->violations++;
        writers_kill(holding);
        /* All programs had been killed, and no new one could write, so one escaped the agent. */
        if (holding->violations > VIOLATIONS_MAX && forbade_writing)
            kernel_end(holding);
        disk_watch_accept(&holding->disk);
    }
    if (!disk_exceeds((struct disk_amount){0}, holding->disk.room))
        holding->violations = 0;
    holding->next_disk_check_ms = clock_steady_ms() + disk_watch_interval_ms(&holding->disk);
    holding_settle(holding);
}

void holding_check_memory(struct holding *holding)
{
    bool is_over =
        runsc_guest_bytes(&holding->supervisor.runsc) > holding->hold->limits.memory_bytes;

    if (is_over)
        tunnel_send(holding->supervisor.tunnel, FRAME_KILL_LARGEST, 0, NULL, 0);
    holding->next_memory_check_ms = clock_steady_ms() + (is_over ? KILL_PAUSE_MS : TICK_MS / 2);
}

int holding_set_limits(struct holding *holding)
{
    const struct job_limits *limits = &holding->hold->limits;

    return runsc_limit(&holding->supervisor.runsc,
                       limits->memory_bytes + limits->memory_bytes / 8 + SPARE_MEMORY_BYTES,
                       limits->tasks, limits->cpus);
}
