/* preparation.h: Turns an Assignment into a run request that is ready for a sandbox. It makes the
 * worker's own checks, resolves the profile, builds the plan and opens the job's descriptors. */
#pragma once

#include "workers/task.h"

/* Checks the assignment, and gives the task its copy of that, its job and its pipeline. */
int preparation_accept(struct task *task, const PbAssignment *assignment, struct error *error);

/* Fills the task's executors and run request for its next stage. On failure, what it has opened is
 * the task's to free. */
int preparation_make(struct task *task, struct error *error);
