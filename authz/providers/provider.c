#include "authz/providers/provider.h"

#include "authz/policy/values.h"
#include "authz/providers/roles.h"
#include "base/text.h"

static const struct {
    const char *name;
    const char *key; /* This is the resource's key in a role. */
    size_t offset;
} resources[RESOURCE_COUNT] = {
    [RESOURCE_SANDBOX] = {"sandbox", "sandbox", offsetof(PbRole, sandbox)},
    [RESOURCE_TOOL] = {"tool", "tools", offsetof(PbRole, tools)},
    [RESOURCE_PROFILE] = {"profile", "profiles", offsetof(PbRole, profiles)},
    [RESOURCE_ROUTE] = {"route", "routes", offsetof(PbRole, routes)},
    [RESOURCE_MODEL] = {"model", "models", offsetof(PbRole, models)},
    [RESOURCE_SKILL] = {"skill", "skills", offsetof(PbRole, skills)},
    [RESOURCE_MCP_SERVER] = {"mcp_server", "mcp_servers", offsetof(PbRole, mcp_servers)},
};

const char *resource_name(enum resource resource)
{
    return resources[resource].name;
}

int resource_parse(const char *name, enum resource *ret_resource, struct error *error)
{
    const char *names[RESOURCE_COUNT + 1] = {0};
    size_t chosen = 0;

    for (size_t i = 0; i < RESOURCE_COUNT; i++)
        names[i] = resources[i].name;
    /* An empty name is replaced so that it is refused, because there is no default resource. */
    if (setting_choose("resource", text_is_empty(name) ? " " : name, names, &chosen, error) < 0)
        return -EINVAL;
    *ret_resource = (enum resource)chosen;
    return 0;
}

const PbRule *resource_rule(enum resource resource, const PbRole *role)
{
    return *(PbRule *const *)((const char *)role + resources[resource].offset);
}

static bool provider_query_is_like(const struct provider_query *left,
                                   const struct provider_query *right)
{
    return left->is_for_user == right->is_for_user && left->resource == right->resource &&
           text_equal(left->target, right->target);
}

static const struct provider_query *query_batch_obtain(struct query_batch *queries,
                                                       const struct provider_query *query)
{
    while (queries->cursor < queries->count) {
        const struct provider_query *earlier = queries->queries[queries->cursor++];

        if (provider_query_is_like(earlier, query))
            return earlier;
    }

    struct provider_query *open = arena_copy(queries->arena, query, sizeof(*query));
    open->role = arena_string(queries->arena, query->role);
    open->access = ACCESS_DECISION_OPEN;
    ARENA_APPEND(queries->arena, queries->queries, queries->count, open);
    queries->cursor++;
    queries->open_count++;
    return open;
}

void provider_query_rule(struct provider_query *query, const struct policy *policy,
                         struct query_batch *queries)
{
    bool is_route = query->resource == RESOURCE_ROUTE;
    const struct provider *provider = is_route ? &roles_provider : policy->provider;

    if (text_equal(query->role, ROLE_OWNER))
        query->access = ACCESS_DECISION_OWNER;
    else if (!policy->checks_roles && !is_route)
        query->access = ACCESS_DECISION_DISABLED;
    else if (provider->rule != NULL)
        query->access = provider->rule(policy, query);
    else
        *query = *query_batch_obtain(queries, query);

    if (query->access == ACCESS_DECISION_PROVIDER_FAILED && policy->fails_open)
        query->access = ACCESS_DECISION_FAIL_OPEN;
}

char *provider_query_describe(const struct provider_query *query, struct arena *arena)
{
    switch (query->access) {
    case ACCESS_DECISION_OWNER:
        return ROLE_OWNER;
    case ACCESS_DECISION_DISABLED:
        return "authorization.enabled";
    case ACCESS_DECISION_UNKNOWN_ROLE:
        return text_is_empty(query->role) ? "authorization.default_role" : "authorization.roles";
    case ACCESS_DECISION_MISSING_DENIED:
    case ACCESS_DECISION_MISSING_ALLOWED:
        return "authorization.missing_policy";
    case ACCESS_DECISION_PROVIDER_FAILED:
    case ACCESS_DECISION_FAIL_OPEN:
        return "authorization.fail_closed";
    case ACCESS_DECISION_OPEN:
    case ACCESS_DECISION_PROVIDER_DENIED:
    case ACCESS_DECISION_PROVIDER_ALLOWED:
        return "authorization.provider";
    default:
        return arena_format(arena, "authorization.roles.%s.%s.%s", query->role,
                            resources[query->resource].key,
                            query->access == ACCESS_DECISION_DENY_LIST ? "deny" : "allow");
    }
}

int provider_query_refuse(const struct provider_query *query, struct error *error)
{
    const char *name = resources[query->resource].name;
    const char *role = query->role;

    if (query->access == ACCESS_DECISION_PROVIDER_FAILED)
        return error_set(error, ERROR_PROVIDER_UNAVAILABLE, "provider");
    if (!text_is_empty(query->reason))
        return error_set(error, ERROR_PROVIDER_DENIED, query->target, name, query->reason);
    if (text_is_empty(role) && query->is_for_user)
        return error_set(error, ERROR_NO_ROLE, query->principal->on_behalf_of->user);
    if (query->access == ACCESS_DECISION_UNKNOWN_ROLE)
        return error_set(error, ERROR_UNKNOWN_ROLE, role);
    if (query->access == ACCESS_DECISION_MISSING_DENIED)
        return error_set(error, ERROR_NO_POLICY, name, role, resources[query->resource].key);
    if (query->resource == RESOURCE_SANDBOX)
        return error_set(error, ERROR_SANDBOX_DENIED, name, role);
    return error_set(error, ERROR_ACCESS_DENIED, query->target, name, role);
}
