/* activity.h: Tells the worker whether a job is asleep, and how much memory it has used. */
#pragma once
#include <sys/types.h>

#include "workers/launcher/cgroup/cgroup_leaf.h"

/* Starts zeroed. Zero it again after a pause, which says nothing about the job. */
struct activity_meter {
    int64_t sampled_us;
    int64_t cpu_us;
    bool has_reported;
    struct activity reported;
};

/* Whether a job that was reported asleep has begun to take memory. It may have no slot, so the
 * caller must then pause it, and the worker has been told that it did. */
bool activity_check_growth(const struct activity_meter *meter, const struct usage *usage,
                           int worker_fd);

/* Call this at each look at a running job. It sends REPORT_ACTIVITY when something has changed, and
 * never waits for the worker. */
void activity_sample(struct activity_meter *meter, pid_t init_pid, const struct usage *usage,
                     int64_t now_us, int worker_fd);
