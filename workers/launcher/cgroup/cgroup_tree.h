/* cgroup_tree.h: Makes the launcher's own cgroups, beneath the ones that it was started in. */
#pragma once
#include <stddef.h>

#include "workers/isolation/outcome.h"

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPU_USAGE,
    CONTROLLER_CPU_QUOTA, /* This is the only optional controller. */
    CONTROLLER_COUNT,
};

/* One mounted hierarchy. Version 2 has a single one, and version 1 has up to one for each
 * controller. */
struct hierarchy {
    int parent_fd;
    int fd; /* This stays locked while the launcher lives, so an unlocked tree is a leftover. */
};

struct cgroup_tree {
    int version; /* 0 if there is no usable cgroup. */
    char name[32];
    struct hierarchy hierarchies[CONTROLLER_COUNT];
    size_t hierarchy_count;
    int hierarchy_of[CONTROLLER_COUNT]; /* -1 where the controller is missing. */
};

/* Tries version 2 and then version 1, and removes the cgroups that dead launchers left. If neither
 * version is usable, the tree's version is 0, and `failure` says why. */
void cgroup_tree_init(struct cgroup_tree *tree, struct failure *failure);

/* Removes the cgroups, whose processes must have ended. */
void cgroup_tree_done(struct cgroup_tree *tree);

/* Removes a cgroup and those beneath it, except any that still have processes. */
void cgroup_remove(int parent_fd, const char *name);
