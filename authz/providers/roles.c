#include "authz/providers/roles.h"

#include "base/text.h"

bool role_is_usable(const struct policy *policy, const char *role)
{
    return !policy->checks_roles || policy->provider != &roles_provider ||
           text_equal(role, ROLE_OWNER) || index_find(&policy->roles, role) != NULL;
}

static bool set_has(const PbNameSet *set, const char *target)
{
    for (size_t i = 0; set != NULL && i < set->n_names; i++)
        if (text_equal(set->names[i], "*") || text_equal(set->names[i], target))
            return true;
    return false;
}

static enum ruling role_rule(const struct policy *policy, const struct question *question)
{
    const PbRole *role = index_find(&policy->roles, question->role);

    if (role == NULL)
        return RULING_UNKNOWN_ROLE;

    const PbRule *rule = resource_rule(question->resource, role);
    if (rule != NULL && set_has(rule->deny, question->target))
        return RULING_DENY_LIST;
    if (rule != NULL && rule->allow != NULL)
        return set_has(rule->allow, question->target) ? RULING_ALLOW_LIST : RULING_NOT_ALLOWED;
    /* Routes are denied unless granted, whatever the other settings say. */
    if (question->resource == RESOURCE_ROUTE)
        return RULING_NOT_ALLOWED;
    return policy->allows_missing ? RULING_MISSING_ALLOWED : RULING_MISSING_DENIED;
}

const struct provider roles_provider = {.rule = role_rule};
