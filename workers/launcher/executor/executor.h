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

/* A new child calls this first. It arranges to die with its parent, waits for the parent's signal
 * to go on, and drops whatever a job must not inherit. If that fails, it tells the worker and
 * exits. */
void parent_await(int go_fd, int worker_fd);

/* This is the main loop of an executor whose namespaces and root are ready. Inside a held sandbox,
 * an executor needs no other set-up, and gives each job only a cgroup. */
_Noreturn void executor_serve(const struct host *host, unsigned number, int worker_fd);

/* Starts the further executors that the worker orders, until it hangs up. */
void executor_orders_serve(const struct host *host);
