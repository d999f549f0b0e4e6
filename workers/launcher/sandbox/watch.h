/* watch.h: Runs one job in a sandbox that is ready, holds it to its limits, and judges how it
 * ended. */
#pragma once
#include "workers/launcher/sandbox/sandbox.h"

/* Closes `fds`. Obeys the worker's SIGNAL and STOP meanwhile. On return the job has no process left
 * but its leftovers, or its sandbox has been killed; `report` is ready to send. */
void watch_job(struct sandbox *sandbox, int worker_fd, const struct order *start,
               int fds[JOB_FD_COUNT], struct report *report);
