#include "authz/isolation.h"

#include "authz/policy/delegation.h"
#include "base/text.h"
#include "proto/model/result.h"

static bool role_requires_gvisor(const struct policy *policy, const char *name)
{
    const PbRole *role = index_find(&policy->roles, name);

    return role != NULL && text_equal(role->isolation, ISOLATION_GVISOR);
}

bool policy_requires_gvisor(const struct policy *policy, const struct profile *profile,
                            const PbPrincipal *principal)
{
    return policy->requires_gvisor || profile->requires_gvisor ||
           role_requires_gvisor(policy, text_is_empty(principal->role)
                                            ? policy->config->authorization->default_role
                                            : principal->role) ||
           (principal->on_behalf_of != NULL &&
            role_requires_gvisor(policy, delegation_role(policy, principal)));
}
