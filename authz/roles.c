#include "authz/roles.h"

#include "authz/settings.h"
#include "base/text.h"

static const struct {
    const char *name;
    const char *key; /* In a role. */
    size_t offset;
} resources[RESOURCE_COUNT] = {
    [RESOURCE_SANDBOX] = {"sandbox", "sandbox", offsetof(PbRole, sandbox)},
    [RESOURCE_TOOL] = {"tool", "tools", offsetof(PbRole, tools)},
    [RESOURCE_PROFILE] = {"profile", "profiles", offsetof(PbRole, profiles)},
    [RESOURCE_ROUTE] = {"route", "routes", offsetof(PbRole, routes)},
};

static int role_add(struct policy *policy, const char *name, PbRole *role, struct error *error)
{
    const char *path = arena_format(policy->arena, "authorization.roles.%s", name);

    if (name_check(path, name, error) < 0)
        return -EINVAL;
    if (text_equal(name, ROLE_OWNER))
        return error_set(error, ERROR_INVALID_VALUE, path,
                         "is reserved for the user who starts the broker",
                         "Give the role another name");
    index_add(&policy->roles, name, role);
    return 0;
}

int roles_apply(PbConfig *config, struct policy *policy, struct error *error)
{
    static const char *const missing_policies[] = {"deny", "allow", NULL};
    size_t chosen = 0;

    if (config->authorization == NULL)
        config->authorization = pb_authorization_new(policy->arena);

    const PbAuthorization *given = config->authorization;
    int status = setting_choose("authorization.missing_policy", given->missing_policy,
                                missing_policies, &chosen, error);
    policy->allows_missing = chosen == 1;
    policy->checks_roles = given->enabled_setting_case == 0 || given->enabled;

    for (size_t i = 0; status == 0 && i < given->n_roles; i++)
        status = role_add(policy, given->roles[i]->key, given->roles[i]->value, error);
    if (status == 0 && !text_is_empty(given->default_role) &&
        index_find(&policy->roles, given->default_role) == NULL)
        return error_set(error, ERROR_INVALID_VALUE, "authorization.default_role", "names no role",
                         "Name one under authorization.roles, or remove it");
    return status;
}

bool role_exists(const struct policy *policy, const char *role)
{
    return text_equal(role, ROLE_OWNER) || index_find(&policy->roles, role) != NULL;
}

static bool set_has(const PbNameSet *set, const char *target)
{
    for (size_t i = 0; set != NULL && i < set->n_names; i++)
        if (text_equal(set->names[i], "*") || text_equal(set->names[i], target))
            return true;
    return false;
}

enum ruling role_rule(const struct policy *policy, const char *role, enum resource resource,
                      const char *target)
{
    /* Routes are denied unless granted, whatever the other settings say. */
    bool is_route = resource == RESOURCE_ROUTE;

    if (text_equal(role, ROLE_OWNER))
        return RULING_OWNER;
    if (!policy->checks_roles && !is_route)
        return RULING_DISABLED;

    const char *rules = index_find(&policy->roles, role);
    if (rules == NULL)
        return RULING_UNKNOWN_ROLE;

    const PbRule *rule = *(PbRule *const *)(rules + resources[resource].offset);
    if (rule != NULL && set_has(rule->deny, target))
        return RULING_DENY_LIST;
    if (rule != NULL && rule->allow != NULL)
        return set_has(rule->allow, target) ? RULING_ALLOW_LIST : RULING_NOT_ALLOWED;
    if (is_route)
        return RULING_NOT_ALLOWED;
    return policy->allows_missing ? RULING_MISSING_ALLOWED : RULING_MISSING_DENIED;
}

char *ruling_describe(enum ruling ruling, const char *role, enum resource resource,
                      struct arena *arena)
{
    switch (ruling) {
    case RULING_OWNER:
        return ROLE_OWNER;
    case RULING_DISABLED:
        return "authorization.enabled";
    case RULING_UNKNOWN_ROLE:
        return "authorization.roles";
    case RULING_MISSING_DENIED:
    case RULING_MISSING_ALLOWED:
        return "authorization.missing_policy";
    default:
        return arena_format(arena, "authorization.roles.%s.%s.%s", role, resources[resource].key,
                            ruling == RULING_DENY_LIST ? "deny" : "allow");
    }
}

int ruling_refuse(enum ruling ruling, const char *role, enum resource resource, const char *target,
                  struct error *error)
{
    const char *name = resources[resource].name;

    if (ruling == RULING_UNKNOWN_ROLE)
        return error_set(error, ERROR_UNKNOWN_ROLE, role);
    if (ruling == RULING_MISSING_DENIED)
        return error_set(error, ERROR_NO_POLICY, name, role, resources[resource].key);
    if (resource == RESOURCE_SANDBOX)
        return error_set(error, ERROR_SANDBOX_DENIED, name, role);
    return error_set(error, ERROR_ACCESS_DENIED, target, name, role);
}
