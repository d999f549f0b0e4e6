/* sandbox.h: Builds and destroys the sandbox of one job, for its executor.
 *
 * Building takes one fork, of the entry process. That confines itself fully and then waits. When it
 * gets a job, it puts the files in place and becomes the program. It has a socket to the executor,
 * which closes when the program starts.
 *
 * A job's mount, IPC and cgroup namespaces are always new. It cannot change its user and UTS
 * namespaces, so an executor makes those once. init.h and network.h say when the other two are
 * reused. An unconfined job, or one in a held sandbox, gets no namespace. There the executor adopts
 * its orphans, so the job's processes are those that descend from the executor. */
#pragma once
#include "workers/launcher/cgroup/cgroup_leaf.h"
#include "workers/launcher/host/host.h"
#include "workers/launcher/mounts/scratch.h"
#include "workers/launcher/sandbox/init.h"
#include "workers/launcher/sandbox/network.h"

struct sandbox {
    /* These can outlast a job. */
    const struct host *host;
    unsigned executor_number;
    int users_fd;
    int child_signal_fd; /* When this is readable, call sandbox_reap. */
    struct init init;
    struct network network;
    struct cgroup_leaf cgroup;
    struct job_limits last_limits;

    /* These are new for each job. */
    struct scratch scratch;
    pid_t entry_pid; /* As the executor sees it. It is 0 once the process has been reaped. */
    int entry_fd;
    /* Holding the mount namespace keeps its teardown out of the program's exit. */
    int mounts_fd;
    char *own_path;      /* A copy of the order's `own_path`, or NULL. */
    struct usage reaped; /* What the processes that sandbox_reap has reaped had used. */
    /* A job in a held sandbox has left processes running. Its executor can serve no other job. */
    bool has_leftovers;
};

void sandbox_init(struct sandbox *sandbox, const struct host *host, unsigned executor_number);

/* Returns when the sandbox is ready for a job. Call sandbox_destroy even if this fails. */
int sandbox_build(struct sandbox *sandbox, struct failure *failure);

/* Sets up the folders that the job of this order may write to. */
int sandbox_prepare(struct sandbox *sandbox, const struct order *start);

/* Reaps the children that have ended, and returns whether the entry process was one of them. */
bool sandbox_reap(struct sandbox *sandbox, int *ret_wait_status);

/* Kills the entry process, and perhaps others of the job. It does not wait. */
void sandbox_kill(const struct sandbox *sandbox);

/* Call this once the entry process is reaped. It ends the job's other processes, and waits for
 * them. In a held sandbox it spares them if `may_stay`, and then sets `has_leftovers`. */
void sandbox_end_processes(struct sandbox *sandbox, bool may_stay);

/* Ends whatever is left of the sandbox, except leftovers. It can then be built again. */
void sandbox_destroy(struct sandbox *sandbox);
