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

static enum access_decision role_rule(const struct policy *policy,
                                      const struct provider_query *query)
{
    const PbRole *role = index_find(&policy->roles, query->role);

    if (role == NULL)
        return ACCESS_DECISION_UNKNOWN_ROLE;

    const PbRule *rule = resource_rule(query->resource, role);
    if (rule != NULL && set_has(rule->deny, query->target))
        return ACCESS_DECISION_DENY_LIST;
    if (rule != NULL && rule->allow != NULL)
        return set_has(rule->allow, query->target) ? ACCESS_DECISION_ALLOW_LIST
                                                   : ACCESS_DECISION_NOT_ALLOWED;
    /* A route is denied unless a rule grants it, regardless of the other settings. */
    if (query->resource == RESOURCE_ROUTE)
        return ACCESS_DECISION_NOT_ALLOWED;
    return policy->allows_missing ? ACCESS_DECISION_MISSING_ALLOWED
                                  : ACCESS_DECISION_MISSING_DENIED;
}

const struct provider roles_provider = {.rule = role_rule};
