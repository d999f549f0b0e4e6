/* root.h: Builds the read-only root that an executor prepares once, and that each of its sandboxes
 * inherits. */
#pragma once
#include "workers/launcher/protocol/protocol.h"

#define ROOT_HOSTS_TEXT "127.0.0.1 localhost " SANDBOX_NAME "\n::1 localhost\n"

/* Builds the root and makes it the caller's, which then has no path back to the host's files.
 * The caller has new user, mount and pid namespaces. `hidden_paths` ends with NULL. For an image it
 * has no runtime folders, and is only where each sandbox starts from. */
int root_enter(char *const *hidden_paths, bool is_for_image, struct failure *failure);

/* A step: the current folder becomes the root, and the old one is let go. */
int root_switch(void *context);

/* Steps for each sandbox: a /proc that shows only its job's processes, and its host name. */
int root_cover_proc(void *context);
int root_name_host(void *context);
