/* quota.h: Checks how many jobs and sandboxes one owner may have. */
#pragma once

#include "authz/policy/policy.h"

/* What an owner has going before a new job. */
struct quota_usage {
    uint64_t queued;
    uint64_t sandboxes;
    bool starts_program; /* File calls and the like do not count against `per_minute`. */
    bool adds_sandbox;
    uint64_t started_this_minute;
    uint32_t next_lapse_ms; /* When the oldest of those starts stops counting. */
};

/* What the broker has to hold an admitted job to. Zeroed, it is no limit. */
struct quota_parameters {
    uint32_t running_max;
    bool counts_starts;
};

/* Tightens `parameters` by the role's quota, and refuses if `usage` is at it. */
int quota_check_role(const struct policy *policy, const char *role, const struct quota_usage *usage,
                     struct quota_parameters *parameters, struct error *error);
