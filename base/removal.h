/* removal.h: Removes a file or a whole folder, regardless of the permissions and the depth that a
 * job gave it. */
#pragma once

/* Removes a tree of any depth without following links. If one of the caller's own folders lacks
 * permissions, it adds them. Returns 0 or a negative errno. */
int tree_remove(int folder_fd, const char *path);
