/* isolation.h: Says which isolation a policy requires of a caller's jobs. */
#pragma once
#include "authz/policy/policy.h"

/* The whole policy, the profile or one of the caller's roles may require gVisor. A role's isolation
 * only narrows what it may do, so it holds even if roles are not checked. */
bool policy_requires_gvisor(const struct policy *policy, const struct profile *profile,
                            const PbPrincipal *principal);
