/* spawner.h: Starts the runners inside a gVisor sandbox.
 *
 * An image's root can open any descriptor that it sees in /proc, in gVisor's releases up to
 * December 2025. So on an image the runners and the jobs have a pid namespace of their own, which
 * hides the agent. Its first process, the spawner, forks the runners, so that they never have the
 * agent's descriptors. */
#pragma once
#include "workers/launcher/host/host.h"

/* Gives a socket to the spawner, which hangs up only if that has died. Afterwards, /proc shows the
 * new namespace. */
int spawner_start(const struct host *host, int *ret_fd);

/* Starts a runner that has `agent_fd` as its socket. If `spawner_fd` is -1, the runner is in the
 * agent's own namespace. */
int spawner_run(const struct host *host, int spawner_fd, int agent_fd);
