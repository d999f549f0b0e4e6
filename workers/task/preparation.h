/* preparation.h: Turns an Assignment into a run request that is ready for a sandbox. It makes the
 * worker's own checks, resolves the profile, builds the plan and opens the job's descriptors. */
#pragma once

#include "workers/task/task.h"

/* Checks the assignment, and gives the task its copy of that, its job and its pipeline. */
int preparation_accept(struct task *task, const PbAssignment *assignment, struct error *error);

/* Fills the task's run for its next stage. The run points into the arena until it has been started.
 * If this fails, stage_clear frees whatever it has opened. */
int preparation_make(struct task *task, struct arena *arena, struct error *error);
