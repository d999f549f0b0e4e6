/* stage.h: Runs a task's stages, each of which takes one sandbox. Most jobs have only one. */
#pragma once

#include "workers/task/task.h"

/* Starts the first. When the last has ended, the task has its result and task_conclude is
 * called. */
void stages_begin(struct task *task, const PbAssignment *assignment);

/* The task has been told to stop. */
void stage_stop(struct task *task);

/* Frees what a stage has. */
void stage_clear(struct task *task);
