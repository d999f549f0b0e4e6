/* stage.h: Runs a task's stages, each of which takes one sandbox. Most jobs have only one. */
#pragma once

#include "workers/task/task.h"

/* Starts the first stage. When the last has ended, the task has its result, and task_conclude is
 * called. */
void stages_begin(struct task *task, const PbAssignment *assignment);

/* Call this when the task has been told to stop. It stops the present stage. */
void stage_stop(struct task *task);

/* Frees the resources of the present stage. */
void stage_clear(struct task *task);
