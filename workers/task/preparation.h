/* preparation.h: Turns an Assignment into a run that is ready for a sandbox. It makes the worker's
 * own checks, resolves the profile, builds the plan and opens the job's streams. */
#pragma once

#include "workers/plan/plan.h"
#include "workers/task/task.h"

/* Checks the assignment, and stores it in the task together with the decoded job and its
 * pipeline. */
int preparation_accept(struct task *task, const PbAssignment *assignment, struct error *error);

/* Resolves the profile, and gives the setting for the task's next stage. */
int preparation_resolve(struct task *task, struct arena *arena, struct plan_setting *ret_setting,
                        struct error *error);

/* Fills the task's run for its next stage. The run points into the arena until it has been started.
 * If this fails, stage_clear frees whatever it has opened. */
int preparation_make(struct task *task, struct plan_setting *setting, struct arena *arena,
                     struct error *error);
