/* stage.h: Runs a task's stages, each of which takes one sandbox. Most jobs have only one. */
#pragma once

#include "workers/task/task.h"

/* Starts the first stage. When the last has ended, the task has its result, and task_conclude is
 * called. */
void stages_begin(struct task *task, const PbAssignment *assignment);

/* Call this when the task has been told to stop. It stops the present stage. */
void stage_stop(struct task *task);

/* Ends the present stage with its result, and goes on to the next if there is one. A NULL result
 * hands the job back to the broker. */
void stage_conclude(struct task *task, PbResult *result);

/* Returns the result of a stage of a task that has been told to stop. */
PbResult *stage_result_when_stopped(struct task *task);

/* Frees the resources of the present stage. */
void stage_clear(struct task *task);
