/* root.h: the read-only root that a lane prepares once, and each of its sandboxes inherits. */
#pragma once
#include "workers/launcher/protocol.h"

/* Builds the root and makes it the caller's, which then has no path back to the host's files.
 * The caller has new user, mount and pid namespaces. `hidden_paths` ends with NULL. */
int root_enter(char *const *hidden_paths, struct failure *failure);

/* Steps for each sandbox: a /proc that shows only its job's processes, and its host name. */
int root_cover_proc(void *context);
int root_name_host(void *context);
