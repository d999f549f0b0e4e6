/* init.h: Keeps a pid namespace, whose pid 1 is an init process that only reaps orphans.
 *
 * A job's first process is the executor's child, and always has pid 2. If the job starts no other
 * process or thread, the namespace is just as it was before, and serves the next job. The kernel's
 * record of the last pid that it gave out shows whether that is so. */
#pragma once
#include "workers/launcher/host/host.h"

#define ENTRY_PID 2

struct init {
    pid_t pid; /* 0 if there is no namespace. */
    int namespace_fd;
    int own_namespace_fd; /* The executor's own pid namespace. */
    /* These are pipes, because a socket would count as a use of the network namespace. */
    int question_fd;
    int answer_fd;
    bool has_forked;
};
#define INIT_NONE ((struct init){0, -1, -1, -1, -1})

/* Init joins the user namespace `users_fd`. Call init_end even if this fails. */
int init_start(struct init *init, const struct host *host, int users_fd);

/* Works like cgroup_leaf_fork, but the child is ENTRY_PID in the namespace. */
pid_t init_fork_entry(struct init *init, const struct cgroup_leaf *cgroup, uint64_t clone_flags);

/* Whether no process but the entry has ever run in the namespace. Reap the entry first. */
bool init_is_unused(const struct init *init);

bool init_has_died(const struct init *init);

/* Kills every process in the namespace. The second function also reaps all the caller's children,
 * and does nothing if there is no namespace. */
void init_kill(const struct init *init);
void init_end(struct init *init);
