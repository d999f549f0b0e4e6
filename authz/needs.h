/* needs.h: Summarizes the rights that a job needs from the gate. It is small, so it is kept while
 * the job waits or runs. */
#pragma once

#include "authz/policy/policy.h"
#include "proto/schema.h"

/* For a job that has been validated. It points into the job. */
PbNeeds *needs_of(const PbJob *job, const struct policy *policy, struct arena *arena);

/* The job's own image, or else its profile's; "" for none. */
char *needs_image_of(const PbJob *job, const struct policy *policy, struct arena *arena);
