/* preparation.h: from an Assignment to a claim that is ready for a sandbox: the worker's own
 * checks, the profile's outfit, the plan, and the job's descriptors. */
#pragma once

#include "workers/task.h"

/* Checks the assignment, and gives the task its copy of that, its job and its course. */
int preparation_accept(struct task *task, const PbAssignment *assignment, struct error *error);

/* Fills the task's lanes and claim for its next stage. On failure, what it has opened is the task's
 * to free. */
int preparation_make(struct task *task, struct error *error);
