/* runsc.h: Starts, saves and ends one run of runsc, for its supervisor.
 *
 * runsc runs under a small init process, in a pid namespace and a cgroup of its own. The cgroup
 * holds gVisor's kernel together with the jobs. A failure whose step is STEP_GVISOR gives its
 * reason in words. */
#pragma once
#include "workers/launcher/host/host.h"
#include "workers/launcher/mounts/scratch.h"

struct runsc {
    const struct host *host;
    const struct order *hold; /* NULL unless the sandbox is held. */
    struct cgroup_leaf cgroup;
    struct scratch scratch;
    int init_fd;
    int log_fd;
};

void runsc_init(struct runsc *runsc, const struct host *host, const struct order *hold);

/* Starts a new kernel, or restores the staged memory image. It gives the pipes from and to the
 * agent, and does not wait for the agent. Call runsc_stop even if it fails. */
int runsc_start(struct runsc *runsc, bool restores, int *ret_in_fd, int *ret_out_fd,
                struct failure *failure);

/* Sets the cgroup's limits. The kernel's own threads and processes are allowed for. */
int runsc_limit(struct runsc *runsc, uint64_t memory_bytes, uint64_t tasks, double cpus);

/* These give the memory of the whole cgroup without the host's page cache, and the part of it that
 * the kernel's programs and files have. */
uint64_t runsc_memory_bytes(struct runsc *runsc);
uint64_t runsc_guest_bytes(struct runsc *runsc);

/* Saves a memory image in the staging folder, which ends the kernel. If this returns -EBUSY, it was
 * not tried, and the kernel runs on. */
int runsc_save(struct runsc *runsc, struct failure *failure);

/* Call this when the agent has gone without a word. It fills the failure with what runsc said. */
int runsc_explain(const struct runsc *runsc, struct failure *failure);

/* Returns when all the processes have ended. It can then be started again. */
void runsc_stop(struct runsc *runsc);

/* Fills a failure whose step is STEP_GVISOR, and returns -ECANCELED. */
int failure_note_gvisor(struct failure *failure, const char *reason);
