/* activity.h: Tells the worker whether a job is asleep, and how much memory it has used. */
#pragma once
#include <sys/types.h>

#include "workers/launcher/cgroup/cgroup_leaf.h"

/* Start this zeroed. Zero it again after a pause, because a paused job would look asleep. */
struct activity_meter {
    int64_t sampled_us;
    int64_t cpu_us;
    bool hides_alarm; /* The host cannot see the job's handlers, so it is taken to have one. */
    bool has_reported;
    struct activity reported;
};

/* Returns whether a job that was reported as asleep has begun to take memory. If so, the job may
 * have no slot, so the caller must pause it. This function has already told the worker of that
 * pause. */
bool activity_check_growth(const struct activity_meter *meter, const struct usage *usage,
                           int worker_fd);

/* Call this each time that a running job is sampled. It sends REPORT_ACTIVITY when something has
 * changed, and never blocks. */
void activity_sample(struct activity_meter *meter, pid_t init_pid, const struct usage *usage,
                     int64_t now_us, int worker_fd);
