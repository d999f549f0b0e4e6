/* held_launcher.h: This launcher starts held sandboxes. For each one it forks a monitor, which
 * stays on the host to start the sandbox's init process and to clear up after it. */
#pragma once

#include "workers/launcher/host/host.h"

/* Takes HOLD orders until the worker hangs up. If `failed` is not NULL, each order is answered with
 * that. */
void held_launcher_serve(const struct host *host, int worker_fd, struct report *failed);
