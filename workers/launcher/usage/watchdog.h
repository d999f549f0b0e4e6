/* watchdog.h: The watchdog measures a job on a host that has no usable cgroup. It adds up a job's
 * processes in /proc, so it sees only the moments at which it looks. */
#pragma once
#include "workers/launcher/cgroup/cgroup_leaf.h"
#include "workers/launcher/protocol/protocol.h"

/* `outside_bytes` is the memory that the job holds outside its processes. Raises the figures in
 * `usage`. */
int watchdog_sample(pid_t init_pid, const struct job_limits *limits, uint64_t outside_bytes,
                    struct usage *usage);
