/* pause.h: Stops a job's processes while other jobs have the worker's slots, and counts how long
 * that lasts.
 *
 * It uses SIGSTOP and SIGCONT, which need no cgroup. A job can arrange to be continued by itself,
 * so any processor time that it uses during a pause is subtracted from the paused time. */
#pragma once
#include <stdint.h>
#include <sys/types.h>

#include "base/string_list.h"

/* Starts zeroed. */
struct pause {
    struct arena *arena;        /* NULL unless the job is paused. */
    struct string_list stopped; /* The ids of the processes that we stopped, parents first. */
    int64_t checked_us;
    int64_t cpu_us; /* The job's processor time at the last check. It is -1 right after the stop. */
    int64_t total_us;
};

/* Call this each time that the job is sampled. `is_wanted` says whether it should be paused from
 * now on. */
void pause_update(struct pause *pause, pid_t init_pid, bool is_wanted, int64_t cpu_us,
                  int64_t now_us);

bool pause_is_on(const struct pause *pause);

/* How long the job has been paused in all. */
int64_t pause_total_us(const struct pause *pause, int64_t now_us);

/* Call this when the job has ended. */
void pause_done(struct pause *pause);
