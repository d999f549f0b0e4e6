/* cgroup_path.h: Finds the folder of this process's own cgroup. */
#pragma once
#include <stdbool.h>

#include "base/arena.h"

/* In the version 1 hierarchy that has `controller`, or in version 2's if that is NULL.
 * NULL if the hierarchy is not mounted. */
char *cgroup_path_own(const char *controller, struct arena *arena);

/* The same, given the texts of /proc/self/cgroup and /proc/self/mountinfo, which it consumes. */
char *cgroup_path_find(const char *controller, char *memberships, char *mounts,
                       struct arena *arena);

/* Whether a list separated by commas or white space has the word. */
bool word_is_listed(const char *list, const char *word);
