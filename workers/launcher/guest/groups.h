/* groups.h: Keeps each job's processes in a cgroup of gVisor's own kernel, so that they can be
 * counted, stopped and killed together. A group is named by the id of its job's runner. All the
 * ids are those of the agent's pid namespace. */
#pragma once
#include <sys/types.h>

#include "base/string_list.h"
#include "workers/launcher/tunnel/frame.h"

struct groups {
    int proc_fd; /* The /proc of the agent's pid namespace. */
    /* These are the top folders of two hierarchies. Later releases of gVisor mount each controller
     * alone when they start, so the two cannot be joined. */
    int pids_fd;
    int cpuacct_fd; /* -1 unless each job's usage is measured. */
};

/* A sandbox that has only one job need not measure it, because the host does. */
int groups_init(struct groups *groups, bool measures_usage);

/* A runner's child calls the first, and waits in it. The agent then gets JOINING, and calls the
 * second with its socket. That moves the child into its runner's group, and gives that group. */
int group_join(int agent_fd);
int group_admit(const struct groups *groups, int joiner_fd, pid_t *ret_group);

int group_limit(const struct groups *groups, pid_t group, uint64_t tasks);

uint32_t group_count_tasks(const struct groups *groups, pid_t group);
struct frame_usage group_measure(const struct groups *groups, pid_t group);

/* Returns when the group's processes have ended. */
void group_kill(const struct groups *groups, pid_t group);

/* Returns the groups that have processes, except `ignored`. It removes the others. */
struct string_list groups_list(const struct groups *groups, pid_t ignored, struct arena *arena);

/* Kills the process that has the most memory, and returns its group, or 0. */
pid_t groups_kill_largest(const struct groups *groups, pid_t ignored);

/* Stops the processes, and adds them to `stopped`. Those that a job had stopped are not added. */
void groups_freeze(const struct groups *groups, pid_t ignored, struct string_list *stopped,
                   struct arena *arena);
void groups_thaw(const struct string_list *stopped);
