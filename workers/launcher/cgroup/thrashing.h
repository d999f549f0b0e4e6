/* thrashing.h: Detects a job that has run out of memory although the kernel has not killed it.
 *
 * When a job's own data nearly fills its limit, the kernel makes room by dropping the pages of the
 * job's program, and reads them back a moment later. That can go on for minutes. The job would then
 * be judged by its time limit, when the cause was memory. */
#pragma once
#include "workers/launcher/cgroup/cgroup_leaf.h"

/* Holds the readings at the start of the present period. A zeroed one has none. */
struct thrashing_meter {
    int64_t since_us;
    uint64_t major_faults;
    uint64_t refaults;
};

/* Call this regularly while the job runs. `outer` is the cgroup of its held sandbox, or NULL. */
bool thrashing_detect(struct thrashing_meter *meter, struct cgroup_leaf *own,
                      struct cgroup_leaf *outer, int64_t now_us);
