/* cgroup_leaf.h: Manages the cgroup of one job. With no usable cgroup, every function here does
 * nothing.
 *
 * Making and removing a memory cgroup is a tenth of a short job's cost. Version 1 can reset the
 * peak, so there an executor keeps its cgroup for as long as jobs leave next to nothing charged to
 * it. Version 2 gets a new one for each job. Version 1's other hierarchies hold only counters, so
 * an executor always keeps them, and reads differences. */
#pragma once
#include <sys/types.h>

#include "workers/launcher/cgroup/cgroup_files.h"
#include "workers/launcher/protocol/protocol.h"

struct cgroup_leaf {
    struct cgroup_files files;
    /* As last set; 0 in a new cgroup. */
    uint64_t memory_limit_bytes;
    uint64_t task_limit;
    bool has_quota;

    uint64_t cpu_before_us;
    uint64_t refused_forks_before;
};

/* What a job has used, and what it has run into. */
struct usage {
    int64_t cpu_us;
    uint64_t memory_peak_bytes;
    bool hit_memory_limit;
    bool hit_host_memory;
    bool hit_task_limit;
};

void cgroup_leaf_init(struct cgroup_leaf *leaf, const struct cgroup_tree *tree);

/* Before each job, and after all its processes have ended. */
int cgroup_leaf_open(struct cgroup_leaf *leaf);
void cgroup_leaf_close(struct cgroup_leaf *leaf);

/* In place of closing, if some of the job's processes live on. They keep its limits. */
void cgroup_leaf_abandon(struct cgroup_leaf *leaf);

/* Whether its own memory limit has ever been reached. */
bool cgroup_leaf_has_been_full(struct cgroup_leaf *leaf);

/* Like fork, but the child must then call cgroup_leaf_enter. Between them they put it in the cgroup
 * without taking the kernel's global lock, which can cost milliseconds. A child that will not exec
 * needs `thread_id`, to keep the C library right about that; else it is NULL. */
pid_t cgroup_leaf_fork(const struct cgroup_leaf *leaf, pid_t *thread_id);
int cgroup_leaf_enter(const struct cgroup_leaf *leaf);

/* -EBUSY if the job already uses more memory than the limit. */
int cgroup_leaf_limit(struct cgroup_leaf *leaf, const struct job_limits *limits);

/* Processor time, refused forks and the memory peak count from now. */
int cgroup_leaf_start_meters(struct cgroup_leaf *leaf);

/* Leaves out processor time that was spent on the job's behalf before its program started. */
void cgroup_leaf_discount(struct cgroup_leaf *leaf, int64_t cpu_us);

int cgroup_leaf_measure(struct cgroup_leaf *leaf, struct usage *ret_usage);
