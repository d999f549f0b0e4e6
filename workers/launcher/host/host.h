/* host.h: what the launcher works out once, and every lane inherits. */
#pragma once
#include "proto/schema.h"
#include "workers/launcher/filter.h"
#include "workers/launcher/host/cgroup_tree.h"
#include "workers/launcher/host/user_map.h"

struct host {
    unsigned lane_count;
    struct abilities abilities;
    struct user_map users;
    struct cgroup_tree cgroups;
    struct failure cgroup_failure; /* Why there is no cgroup, if there is none. */
    struct filter lane_filter;
    struct filter job_filter;
    struct filter inline_filter;
    const PbLayout *layout;
    char *const *hidden_paths; /* Never shown to jobs, even if they lie in a runtime folder. */
};
