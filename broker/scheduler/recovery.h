/* recovery.h: Loads the jobs that were unfinished when a lone broker last stopped, and carries on
 * with them. */
#pragma once
#include "broker/scheduler/lifecycle.h"

/* Call this before the store's thread starts. */
int recovery_load(struct scheduler *scheduler, struct database *database);

/* Call this afterwards. The jobs have no grants, so none starts until it is authorized again. */
void recovery_resume(struct scheduler *scheduler);
