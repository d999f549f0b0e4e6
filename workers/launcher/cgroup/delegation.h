/* delegation.h: Obtains a version 2 cgroup in which we may make children with limits. */
#pragma once
#include "base/arena.h"
#include "workers/isolation/outcome.h"

/* Under systemd, asks for a delegated scope unless we are in one. Then moves the cgroup's processes
 * into a leaf, because version 2 gives controllers only to the children of an empty cgroup, and
 * turns the controllers on. */
int delegation_obtain(struct arena *arena, char **ret_path, struct failure *failure);

/* Enables the memory and pids controllers for a cgroup's children, and cpu if it is available. */
int controllers_enable(int cgroup_fd);
