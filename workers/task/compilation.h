/* compilation.h: Shortens a task's compile stage. It reuses the result of an identical compilation
 * by the same owner, or else starts the compiler from a cache. */
#pragma once
#include "workers/plan/plan.h"
#include "workers/task/task.h"

/* Call this before the stage's run is made. If the stage needs no run, this returns its result, and
 * the task has the compiler's output and files. Otherwise it may add a cache to the setting. */
PbResult *compilation_begin(struct task *task, struct plan_setting *setting, struct arena *arena);

/* Call this when the compiler has ended. If it returns false, a cache may have changed the result,
 * so run the stage again. That run is cold. */
bool compilation_accept(struct task *task, PbResult *result);
