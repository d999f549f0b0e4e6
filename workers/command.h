/* command.h: the part of a plan that says what to run: its command line, and the files with its
 * code. */
#pragma once

#include "workers/plan.h"

int command_add(struct arena *arena, PbPlan *plan, const PbJob *job,
                const struct plan_setting *setting, struct error *error);
