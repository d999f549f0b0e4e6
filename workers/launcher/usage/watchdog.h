/* watchdog.h: The watchdog measures a job on a host that has no usable cgroup. It adds up the job's
 * processes in /proc at intervals, so it misses whatever happens between two samples. */
#pragma once
#include "workers/launcher/cgroup/cgroup_leaf.h"
#include "workers/launcher/protocol/protocol.h"

/* Takes one sample, and raises the figures in `usage`. `outside_bytes` is the memory that the job
 * holds outside its processes. */
int watchdog_sample(pid_t init_pid, const struct job_limits *limits, uint64_t outside_bytes,
                    struct usage *usage);
