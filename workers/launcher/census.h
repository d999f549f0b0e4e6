/* census.h: the watchdog for hosts with no usable cgroup. It adds up a job's processes in /proc, so
 * it sees only the moments at which it looks. */
#pragma once
#include "workers/launcher/cgroup_leaf.h"

/* `file_bytes` is what the job keeps in memory as files. Raises the figures in `usage`. */
int census_take(pid_t init_pid, const struct job_limits *limits, uint64_t file_bytes,
                struct usage *usage);
