/* quota.h: Checks how many jobs and sandboxes one owner may have. */
#pragma once

#include "authz/policy/policy.h"

/* This is what an owner is already using when it submits a new job. */
struct quota_usage {
    uint64_t queued;
    uint64_t sandboxes;
    /* Jobs that start no program, such as file calls, do not count against `per_minute`. */
    bool starts_program;
    bool adds_sandbox;
    uint64_t started_this_minute;
    uint32_t next_expiry_ms; /* This is the time until the oldest counted start expires. */
};

/* These are the quota settings that the broker must enforce on an admitted job. Zero means no
 * limit. */
struct quota_parameters {
    uint32_t running_max;
    uint32_t images_max;
    uint64_t image_bytes_max;
};

/* Returns NULL if the role has no quota, or if roles are not checked. */
const PbQuota *quota_find(const struct policy *policy, const char *role);

/* Lowers `parameters` to the role's quota of images, which has defaults. */
void quota_limit_images(const struct policy *policy, const char *role,
                        struct quota_parameters *parameters);

/* Lowers `parameters` to the role's quota, and refuses the job if `usage` has reached that
 * quota. */
int quota_check_role(const struct policy *policy, const char *role, const struct quota_usage *usage,
                     struct quota_parameters *parameters, struct error *error);
