/* preload.h: Has programs load the libraries in preload/. One makes up for faults of gVisor's
 * older releases, and the other explains why root cannot become another user. */
#pragma once
#include <stdbool.h>

#include "base/arena.h"

/* Installs the first library if the kernel needs it, and the second if it is asked to. */
int preload_install(bool explains_setuid);

/* These carry out the agent's part of preload/detaching.h. Call the first while the jobs are
 * frozen. It lets some processes run for a moment, and stops them again. It returns NULL, or the
 * reason why the kernel must not be saved. Call the second before the jobs are thawed. */
const char *preload_detach_sockets(int proc_fd, struct arena *arena);
void preload_attach_sockets(void);
