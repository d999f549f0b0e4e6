/* explanation.h: Corrects or explains a result whose cause the sandbox could not see. */
#pragma once
#include "workers/task/task.h"

/* Recognizes a program that is missing from an image, a script that was saved on Windows, and a
 * runtime whose heap reached the memory limit. */
void explanation_add(const struct task *task, const struct run_report *ended, PbResult *result);
