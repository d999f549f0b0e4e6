/* watch.h: Runs one job in a sandbox that is ready, holds it to its limits, and judges how it
 * ended. */
#pragma once
#include "workers/launcher/sandbox/sandbox.h"

/* Runs the job and closes `fds`. Meanwhile it obeys the worker's orders, such as SIGNAL and STOP.
 * On return, `report` is ready to send, and the job's processes have ended, except those that it
 * leaves in a held sandbox. */
void watch_job(struct sandbox *sandbox, int worker_fd, const struct order *start,
               int fds[JOB_FD_COUNT], struct report *report);
