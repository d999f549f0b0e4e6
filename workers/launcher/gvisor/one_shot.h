/* one_shot.h: Runs a supervisor that starts a gVisor sandbox ahead, runs one job in it, ends it,
 * and starts again. */
#pragma once
#include "workers/launcher/host/host.h"

/* Call this as pid 1 of an executor's namespaces, in its root. */
_Noreturn void one_shot_serve(const struct host *host, int worker_fd);
