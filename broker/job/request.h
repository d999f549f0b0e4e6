/* request.h: Validates a Job beyond what its schema can, and extracts what the broker keeps of
 * it. */
#pragma once
#include "authz/policy/policy.h"

#define SANDBOX_KEY_BYTES_MAX 256

/* This is for a job that the broker made from another call, and that has nothing to run. */
int request_validate_settings(const PbJob *job, const struct bounds *bounds, struct error *error);

int request_validate(const PbJob *job, const struct bounds *bounds, struct error *error);

/* One line that says what the job runs. It shows no `env`, stdin or file. */
const char *request_summarize(const PbJob *job, struct arena *arena);

/* The job as workers get it and as its key vouches for it: without what only shapes the call. */
Bytes request_repack(const PbJob *job, struct arena *arena);
