/* regular.h: Opens a regular file that a job or a caller names, for our helpers inside a
 * sandbox. */
#pragma once

#include <sys/stat.h>

/* Refuses all but a regular file: -EISDIR for a folder, and else -EXDEV or -ENXIO. A link into
 * /proc would show the helper's own memory or open files, and a pipe would keep it waiting. */
int regular_open(int folder_fd, const char *path, int flags, int *ret_fd, struct stat *ret_facts);
