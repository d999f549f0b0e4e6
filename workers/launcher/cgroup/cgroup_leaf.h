/* cgroup_leaf.h: Manages the cgroup of one job. If there is no usable cgroup, every function here
 * does nothing.
 *
 * Making and removing a memory cgroup takes a tenth of a short job's time. Version 1 can reset the
 * memory peak, so there an executor reuses its cgroup for as long as jobs leave almost nothing
 * charged to it. With version 2, each job gets a new one. Version 1's other hierarchies hold only
 * counters, so an executor always reuses those, and subtracts the earlier readings. */
#pragma once
#include <sys/types.h>

#include "workers/launcher/cgroup/cgroup_files.h"
#include "workers/launcher/protocol/protocol.h"

struct cgroup_leaf {
    struct cgroup_files files;
    /* These are the limits as last set. They are 0 in a new cgroup. */
    uint64_t memory_limit_bytes;
    uint64_t task_limit;
    bool has_quota;

    uint64_t cpu_before_us;
    uint64_t refused_forks_before;
};

/* Says what a job has used, and which limits it has reached. */
struct usage {
    int64_t cpu_us;
    uint64_t memory_peak_bytes;
    bool hit_memory_limit;
    bool hit_host_memory;
    bool hit_task_limit;
};

void cgroup_leaf_init(struct cgroup_leaf *leaf, const struct cgroup_tree *tree);

/* Call the first before each job, and the second after all the job's processes have ended. */
int cgroup_leaf_open(struct cgroup_leaf *leaf);
void cgroup_leaf_close(struct cgroup_leaf *leaf);

/* Call this in place of cgroup_leaf_close if some of the job's processes keep running. They keep
 * its limits. */
void cgroup_leaf_abandon(struct cgroup_leaf *leaf);

/* Whether its own memory limit has ever been reached. */
bool cgroup_leaf_has_been_full(struct cgroup_leaf *leaf);

/* Whether it is known to have no process. Without a cgroup, it never is. */
bool cgroup_leaf_is_empty(struct cgroup_leaf *leaf);

/* Works like fork, but the child must then call cgroup_leaf_enter. Together they put the child in
 * the cgroup without taking the kernel's global cgroup lock, which can cost milliseconds. The
 * flags and the pid may be 0. */
pid_t cgroup_leaf_fork(const struct cgroup_leaf *leaf, uint64_t clone_flags, pid_t wanted_pid);
int cgroup_leaf_enter(const struct cgroup_leaf *leaf);

/* Returns -EBUSY if the job already uses more memory than the limit. */
int cgroup_leaf_limit(struct cgroup_leaf *leaf, const struct job_limits *limits);

/* Resets processor time, the count of refused forks and the memory peak. */
int cgroup_leaf_start_meters(struct cgroup_leaf *leaf);

/* Leaves out processor time that was spent on the job's behalf before its program started. */
void cgroup_leaf_discount(struct cgroup_leaf *leaf, int64_t cpu_us);

int cgroup_leaf_measure(struct cgroup_leaf *leaf, struct usage *ret_usage);
