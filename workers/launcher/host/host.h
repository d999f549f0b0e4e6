/* host.h: Holds the facts about the host that the launcher finds once, and that every executor
 * inherits. */
#pragma once
#include "proto/message.h"
#include "proto/schema.h"
#include "workers/launcher/cgroup/cgroup_leaf.h"
#include "workers/launcher/cgroup/cgroup_tree.h"
#include "workers/launcher/host/filter.h"
#include "workers/launcher/host/user_map.h"

/* A held sandbox, as the executors inside it know it. */
struct held_context {
    struct job_limits limits;
    struct cgroup_leaf cgroup; /* Of the whole. The jobs' own are beneath it. */
    unsigned first_cpu; /* Where affinity holds `cpus`, all its jobs start from this processor. */
    int monitor_fd;     /* Takes the requests of monitor_link.h. */
    int users_fd; /* On an image: the init process's descriptor for the jobs' user namespace. */
};

struct host {
    unsigned executor_count;
    struct host_features features;
    struct user_map users;
    struct cgroup_tree cgroups;
    struct failure cgroup_failure; /* Why there is no cgroup, if there is none. */
    struct filter executor_filter;
    struct filter job_filter;
    struct filter host_writer_filter; /* In its place, if the layout has a writable host folder. */
    struct filter inline_filter;
    struct filter affinity_filter; /* Only where no cgroup holds `cpus`. */
    struct held_context *held;     /* NULL unless this is inside a held sandbox. */
    Bytes warm_library;            /* Empty in a build that has none. */
    /* Only in an executor that has become a Python. The first never returns. */
    void (*warm_run)(const PbPlan *plan);
    pid_t *thread_id; /* Where the C library keeps the caller's. */
    const PbLayout *layout;
    char *const *hidden_paths; /* Never shown to jobs, even if they lie in a runtime folder. */
};

/* Whether each job gets namespaces of its own. Else it has the host's or a held sandbox's, and what
 * ties its processes together is that they descend from its init. */
static inline bool host_makes_namespaces(const struct host *host)
{
    return !host->features.is_unconfined && host->held == NULL;
}
