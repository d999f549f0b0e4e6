/* process_tree.h: Lists and ends the processes that descend from one process. In a sandbox that is
 * a whole pid namespace. An unconfined job has none, so there its init is a subreaper, and inherits
 * each orphan. */
#pragma once

#include <sys/types.h>

#include "base/string_list.h"

/* Returns the ids of a process and its descendants. The list may be slightly out of date. */
struct string_list process_tree_list(pid_t pid, struct arena *arena);

/* Kills the caller's children, or as pid 1 all its descendants. Returns whether it hit any. */
bool process_tree_kill(void);

/* Kills and reaps until the caller has no descendant that it is able to kill. */
void process_tree_end(void);

/* Blocks SIGCHLD, and returns a descriptor that becomes readable when one arrives, or -1. It stays
 * readable until process_tree_acknowledge. */
int process_tree_listen(void);
void process_tree_acknowledge(int fd);
