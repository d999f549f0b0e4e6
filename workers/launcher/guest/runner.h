/* runner.h: A runner is the process inside a gVisor sandbox that looks after one job. It starts the
 * job's entry process ahead, gives it the job, copies to and from its terminal, and collects its
 * files. It has a packet socket to the agent:
 *
 *     entry:  JOINING
 *     runner: READY (or FAILED)
 *     agent:  a frame_start, with the job's pipes
 *     entry:  [JOINING], from the process that replaces it if the job has a terminal
 *     runner: PROCESS [STARTED] ENDED
 *     agent:  [SIGNAL | RESIZE]... [COLLECT], and then it hangs up
 *     runner: [COLLECTED]
 */
#pragma once
#include "workers/launcher/host/host.h"

/* `host` describes gVisor's kernel as if it were a held sandbox on a host with no cgroup. */
_Noreturn void runner_main(const struct host *host, int agent_fd);
