/* holder.h: the launcher of held sandboxes. For each one it forks a warden, which stays on the host
 * to start the sandbox's keeper and to clear up after it. */
#pragma once

#include "workers/launcher/host/host.h"

/* Takes HOLD orders until the worker hangs up. If `failed` is not NULL, that is each one's answer.
 */
void holder_serve(const struct host *host, int worker_fd, struct report *failed);
