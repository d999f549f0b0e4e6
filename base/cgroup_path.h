/* cgroup_path.h: Finds the folder of this process's own cgroup. */
#pragma once
#include <stdbool.h>

#include "base/arena.h"

/* Returns the folder in the cgroup v1 hierarchy that has `controller`, or in the v2 hierarchy if
 * `controller` is NULL. Returns NULL if the hierarchy is not mounted. */
char *cgroup_path_own(const char *controller, struct arena *arena);

/* Does the same with the given contents of /proc/self/cgroup and /proc/self/mountinfo, which it
 * modifies. */
char *cgroup_path_find(const char *controller, char *memberships, char *mounts,
                       struct arena *arena);

/* Reports whether a list that is separated by commas or white space contains the word. */
bool word_is_listed(const char *list, const char *word);
