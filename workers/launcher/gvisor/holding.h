/* holding.h: Runs the supervisor of a held gVisor sandbox. It does the work that a Linux sandbox's
 * init process, executors and monitor do: it takes jobs, holds the sandbox to its memory and disk
 * limits, and serves the archiver. */
#pragma once
#include "workers/launcher/host/host.h"

/* Call this as pid 1 of new namespaces, in the sandbox's root. It exits when the worker hangs up.
 */
_Noreturn void holding_serve(const struct host *host, const struct order *hold, int worker_fd,
                             int folder_fd);
