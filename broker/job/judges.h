/* judges.h: Validates a job's checker, interactor and hidden tests. */
#pragma once
#include "authz/policy/policy.h"
#include "proto/error.h"

/* Each language that the job names must be empty, or be known to the policy. */
int judges_validate(const PbJob *job, const struct policy *policy, struct error *error);
