/* settings.h: Decides whether a run can start warm, and collects everything that the start of its
 * interpreter depends on. Runs share a snapshot only if all of that is equal. */
#pragma once
#include "base/string_list.h"
#include "workers/isolation/run.h"

/* Returns NULL if the run must start cold. The settings point into the run. `ret_imports` is as
 * from imports_find, and a snapshot for the run may have done any leading part of that list. */
PbWarmSettings *warm_settings_of(const struct run *run, struct string_list *ret_imports,
                                 struct arena *arena);

/* Returns a copy that leaves the values of the job's own variables to each run, so that it suits
 * more runs. Returns NULL if the job has no such variable. */
PbWarmSettings *warm_settings_without_variables(const PbWarmSettings *settings, const PbJob *job,
                                                struct arena *arena);
