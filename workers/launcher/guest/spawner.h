/* spawner.h: Starts the runners inside a gVisor sandbox.
 *
 * An image's root can open any descriptor that it sees in /proc, in gVisor's releases up to
 * December 2025. So on an image the runners and the jobs have a pid namespace of their own, which
 * hides the agent. Its first process, the spawner, forks the runners, so that they never have the
 * agent's descriptors. Without an image, the agent forks them itself. */
#pragma once
#include "workers/launcher/host/host.h"

/* Gives a socket to the spawner, which hangs up only if that has died. Afterwards, /proc shows the
 * new namespace, and the caller can fork no more. */
int spawner_start(const struct host *host, int *ret_fd);

/* Starts a runner that has `agent_fd` as its socket. `spawner_fd` is -1 if there is no spawner. */
int spawner_run(const struct host *host, int spawner_fd, int agent_fd);
