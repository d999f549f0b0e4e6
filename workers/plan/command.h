/* command.h: Builds the part of a plan that says what to run: the command line, and the files that
 * hold the code. */
#pragma once

#include "workers/plan/plan.h"

int command_add(struct arena *arena, PbPlan *plan, const PbJob *job,
                const struct plan_setting *setting, struct error *error);
