/* needs.h: Summarizes the rights that a job needs from the gate. The summary is small, so the
 * broker keeps it in memory while the job waits or runs. */
#pragma once

#include "authz/policy/policy.h"
#include "proto/schema.h"

/* Returns the needs of a job that has been validated. The result points into the job. */
PbNeeds *needs_of(const PbJob *job, const struct policy *policy, struct arena *arena);

/* Returns the job's own image, or else its profile's default image, or else "". */
char *needs_image_of(const PbJob *job, const struct policy *policy, struct arena *arena);
