/* confine.h: Drops every privilege that a job may not have. Whatever touches a job's files, the
 * program or our own helper, runs behind this. */
#pragma once
#include "workers/launcher/host/host.h"

/* Becomes the sandbox's one user, or an image's root. Capabilities stay, since no root is left. */
int user_assume(const struct host *host);

/* After user_assume and the last mount. Does nothing in a launcher that was started unconfined. */
int confine(const struct host *host, struct failure *failure);

/* What all the jobs of a held sandbox have in common, after its last mount. `confine` does the rest
 * there, and user_assume too. */
int confine_held_init(const struct host *host);

/* A step. If the host runs short of memory, jobs should die before the worker does. */
int oom_volunteer(void *context);

/* After `confine`: no new processes, no sockets, and no writing outside the home. */
int confine_inline(const struct host *host);

/* Closes every descriptor but that one, the standard three included. */
int descriptors_close_except(int kept_fd);
