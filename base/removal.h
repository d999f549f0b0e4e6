/* removal.h: Removes a file, or a folder with all that is in it, whatever modes and depth a job
 * gave it. */
#pragma once

/* Follows no link in the tree, and works at any depth. It opens up folders that have been locked,
 * if they are the caller's own. Returns 0 or a negative errno. */
int tree_remove(int folder_fd, const char *path);
