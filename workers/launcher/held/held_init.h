/* held_init.h: This is the init process, pid 1, of a held sandbox.
 *
 * It builds the sandbox, and then forks executors inside it. Their jobs share all its namespaces
 * and one Landlock domain, so a job can see and signal what an earlier job left running. The init
 * process, the executors and each job's init keep their capabilities in the sandbox, which stops a
 * job from tracing them. On an image, jobs have capabilities too, but only in a nested user
 * namespace. */
#pragma once

#include "workers/launcher/mounts/bind_mounts.h"

/* Runs in the child that has just got the sandbox's namespaces, until the worker hangs up. */
_Noreturn void held_init_main(const struct host *host, struct bind_mounts *bind_mounts,
                              const struct order *hold, int worker_fd);
