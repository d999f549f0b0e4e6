/* host.h: Holds the facts about the host that the launcher finds once, and that every executor
 * inherits. */
#pragma once
#include "proto/message.h"
#include "proto/schema.h"
#include "workers/launcher/cgroup/cgroup_leaf.h"
#include "workers/launcher/cgroup/cgroup_tree.h"
#include "workers/launcher/host/filter.h"
#include "workers/launcher/host/user_map.h"

/* Describes a held sandbox to the executors inside it. */
struct held_context {
    struct job_limits limits;
    struct cgroup_leaf cgroup; /* The whole sandbox's cgroup. Its jobs' cgroups are beneath it. */
    /* If `cpus` is enforced by affinity, all its jobs use the processors from this one on. */
    unsigned first_cpu;
    int monitor_fd; /* Takes the requests of monitor_link.h. */
    int users_fd;   /* On an image, this is the user namespace that jobs join, or -1. */
};

struct host {
    unsigned executor_count;
    struct host_features features;
    uint64_t memory_bytes;
    struct user_map users;
    struct cgroup_tree cgroups;
    struct failure cgroup_failure; /* Why there is no cgroup, if there is none. */
    struct filter executor_filter;
    struct filter job_filter;
    /* Replaces `job_filter` if the layout has a writable host folder. */
    struct filter host_writer_filter;
    struct filter inline_filter;
    struct filter affinity_filter; /* Used only if no cgroup enforces `cpus`. */
    struct filter root_filter;     /* If it is not empty, the jobs of an image's root load it. */
    struct filter sysinfo_filter;
    int sysinfo_server_fd;     /* -1 if there is no server. */
    struct held_context *held; /* NULL unless this is inside a held sandbox. */
    const PbLayout *layout;
    const char *etc_path;      /* The folder that sandboxes see as /etc. */
    char *const *hidden_paths; /* Never shown to jobs, even if they lie in a runtime folder. */
};

/* Whether each job gets namespaces of its own. If not, it shares the host's or a held sandbox's,
 * and its processes are recognized by descending from its executor. */
static inline bool host_makes_namespaces(const struct host *host)
{
    return !host->features.is_unconfined && host->held == NULL;
}
