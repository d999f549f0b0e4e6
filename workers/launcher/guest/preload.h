/* preload.h: Has programs load the library in preload/, which makes up for two faults of gVisor's
 * older releases. */
#pragma once
#include <stdbool.h>

#include "base/arena.h"

/* This set-up step installs the library if the kernel needs it. */
int preload_install(void *context);

/* These carry out the agent's part of preload/detaching.h. Call the first while the jobs are
 * frozen. It lets some processes run for a moment, and stops them again. It returns NULL, or the
 * reason why the kernel must not be saved. Call the second before the jobs are thawed. */
const char *preload_detach_sockets(int proc_fd, struct arena *arena);
void preload_attach_sockets(void);
