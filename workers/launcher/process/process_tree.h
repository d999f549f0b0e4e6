/* process_tree.h: Lists and ends the caller's descendants. The caller must be a subreaper, or have
 * an init among its children, so that no orphan leaves the tree. */
#pragma once

#include <sys/types.h>

#include "base/string_list.h"

/* Returns the ids of the descendants but one, parents first. It may be slightly out of date. */
struct string_list process_tree_list(pid_t omitted_pid, struct arena *arena);

/* Kills the caller's children. Returns whether it hit any. */
bool process_tree_kill(void);

/* Kills and reaps until the caller has no descendant that it is able to kill. */
void process_tree_end(void);

/* Blocks SIGCHLD, and returns a descriptor that becomes readable when one arrives, or -1. It stays
 * readable until process_tree_acknowledge. */
int process_tree_listen(void);
void process_tree_acknowledge(int fd);
