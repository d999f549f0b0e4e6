/* lane.h: a long-lived process that builds one sandbox after another.
 *
 * It is pid 1 of a namespace that holds all its sandboxes, so nothing outlives it. It holds the
 * prepared root and the long seccomp filter, and has capabilities only in its own user namespace.
 */
#pragma once
#include "workers/launcher/host/host.h"

/* Starts a lane that serves the worker on `worker_fd`, until the worker closes that. */
int lane_start(const struct host *host, unsigned number, int worker_fd, struct failure *failure);
