/* executor.h: An executor is a long-lived process that builds one sandbox after another, and runs
 * one job in each.
 *
 * It is pid 1 of a namespace that holds all its sandboxes, so nothing outlives it. It holds the
 * prepared root and the long seccomp filter, and has capabilities only in its own user
 * namespace. */
#pragma once
#include "workers/launcher/host/host.h"

/* Starts an executor that serves the worker on `worker_fd`, until the worker closes that. */
int executor_start(const struct host *host, unsigned number, int worker_fd,
                   struct failure *failure);

/* For a new child: ties its life to its parent's, waits for the word to go on, and sheds what a job
 * must not inherit. If that fails, it tells the worker and exits. */
void parent_await(int go_fd, int worker_fd);

/* The life of an executor whose surroundings are ready. In a held sandbox an executor is only this:
 * each of its "sandboxes" is a cgroup and an init. */
_Noreturn void executor_serve(const struct host *host, unsigned number, int worker_fd);

/* Starts the further executors that the worker orders, until it hangs up. */
void executor_orders_serve(const struct host *host);
