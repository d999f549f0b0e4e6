#include "authz/policy/policy.h"

#include "base/text.h"

void policy_free(struct policy *policy)
{
    if (policy == NULL)
        return;
    index_clear(&policy->roles, NULL);
    index_clear(&policy->profiles, NULL);
    arena_free(policy->arena);
}

const struct environment *policy_environment(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->environment_count; i++)
        if (text_equal(policy->environments[i]->name, name))
            return policy->environments[i];
    return NULL;
}
