/* watchdog.h: The watchdog measures a job on a host that has no usable cgroup. It adds up the job's
 * processes in /proc at intervals, so it misses whatever happens between two samples. */
#pragma once
#include "workers/launcher/cgroup/cgroup_leaf.h"
#include "workers/launcher/protocol/protocol.h"

/* Says what a job has used that its living processes do not show. */
struct watchdog_extra {
    int64_t cpu_us;
    uint64_t memory_bytes;
};

/* Takes one sample of the caller's descendants, and raises the figures in `usage`. Of the process
 * `init_pid`, it counts only the children that it has reaped. */
int watchdog_sample(pid_t init_pid, const struct job_limits *limits,
                    const struct watchdog_extra *extra, struct usage *usage);
