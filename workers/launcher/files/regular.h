/* regular.h: Opens a regular file that a job or a caller names, for our helpers inside a
 * sandbox. */
#pragma once

#include <sys/stat.h>

/* Opens a file, and refuses anything but a regular one: -EISDIR for a folder, and otherwise -EXDEV
 * or -ENXIO. A link into /proc could reveal our own memory or open files, and a pipe would block
 * us. */
int regular_open(int folder_fd, const char *path, int flags, int *ret_fd, struct stat *ret_facts);
