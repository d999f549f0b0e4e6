/* root.h: the read-only root that a lane prepares once, and each of its sandboxes inherits. */
#pragma once
#include "workers/launcher/protocol.h"

/* Builds the root and makes it the caller's, which then has no path back to the host's files.
 * The caller has new user, mount and pid namespaces. `hidden_paths` ends with NULL. */
int root_enter(char *const *hidden_paths, struct failure *failure);
