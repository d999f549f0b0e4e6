/* groups.h: Keeps each job's processes in a cgroup of gVisor's own kernel, so that they can be
 * counted, stopped and killed together. A group is named by the id of its job's runner. In these
 * functions, `groups_fd` is the folder of all the groups. */
#pragma once
#include <sys/types.h>

#include "base/string_list.h"
#include "workers/launcher/tunnel/frame.h"

/* Makes the group if it is missing, and moves the process into it. */
int group_add(int groups_fd, pid_t group, pid_t pid);
int group_limit(int groups_fd, pid_t group, uint64_t tasks);

/* Measuring memory takes some time for each process, so it can be left out. */
struct frame_usage group_measure(int groups_fd, pid_t group, bool measures_memory);

/* Returns when the group's processes have ended. */
void group_kill(int groups_fd, pid_t group);

/* Returns the groups that have processes, except `ignored`. It removes the others. */
struct string_list groups_list(int groups_fd, pid_t ignored, struct arena *arena);

/* Kills the process that has the most memory, and returns its group, or 0. */
pid_t groups_kill_largest(int groups_fd, pid_t ignored);

/* Stops the processes, and adds them to `stopped`. Those that a job had stopped are not added. */
void groups_freeze(int groups_fd, pid_t ignored, struct string_list *stopped, struct arena *arena);
void groups_thaw(const struct string_list *stopped);
