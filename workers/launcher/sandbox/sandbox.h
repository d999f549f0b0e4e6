/* sandbox.h: Builds and destroys one sandbox that is used once, for its executor.
 *
 * It has two processes. Init is pid 1 and stays outside the job's cgroup. The entry process
 * confines itself fully, then waits; given a job, it puts the files in place and becomes the
 * program. Each has a socket to the executor, and the entry's closes when the program starts. */
#pragma once
#include "workers/launcher/cgroup/cgroup_leaf.h"
#include "workers/launcher/host/host.h"
#include "workers/launcher/mounts/scratch.h"
#include "workers/launcher/sandbox/network.h"

struct sandbox {
    /* These last for the life of the executor. */
    const struct host *host;
    unsigned executor_number;
    struct network network;
    struct cgroup_leaf cgroup;

    /* These are new for each job. */
    struct scratch scratch;
    pid_t init_pid;
    int init_fd;
    int entry_fd;
    char *own_path; /* As in the order; else NULL. */
    bool has_leftovers;
};

void sandbox_init(struct sandbox *sandbox, const struct host *host, unsigned executor_number);

/* Returns when the sandbox is parked. Call sandbox_destroy even if it fails. */
int sandbox_build(struct sandbox *sandbox, struct failure *failure);

/* Readies the place where the job of this order may write. */
int sandbox_prepare(struct sandbox *sandbox, const struct order *start);

/* Ends every process in it, leftovers apart, and waits for that. It can then be built again. */
void sandbox_destroy(struct sandbox *sandbox);
