/* vetting.h: the worker's own say. Whatever the broker granted, a worker runs a job only if it can
 * really give what the policy asked for. */
#pragma once

#include "workers/worker.h"

int vetting_check(const struct worker *worker, const PbAssignment *assignment, struct error *error);
