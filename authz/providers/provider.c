#include "authz/providers/provider.h"

#include "authz/policy/settings.h"
#include "authz/providers/roles.h"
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
    /* No resource is the default one. */
    if (setting_choose("resource", text_is_empty(name) ? " " : name, names, &chosen, error) < 0)
        return -EINVAL;
    *ret_resource = (enum resource)chosen;
    return 0;
}

const PbRule *resource_rule(enum resource resource, const PbRole *role)
{
    return *(PbRule *const *)((const char *)role + resources[resource].offset);
}

static bool question_is_like(const struct question *left, const struct question *right)
{
    return left->is_for_user == right->is_for_user && left->resource == right->resource &&
           text_equal(left->target, right->target);
}

static const struct question *inquiry_obtain(struct inquiry *inquiry,
                                             const struct question *question)
{
    while (inquiry->cursor < inquiry->count) {
        const struct question *earlier = inquiry->questions[inquiry->cursor++];

        if (question_is_like(earlier, question))
            return earlier;
    }

    struct question *open = arena_copy(inquiry->arena, question, sizeof(*question));
    open->role = arena_string(inquiry->arena, question->role);
    open->ruling = RULING_OPEN;
    ARENA_APPEND(inquiry->arena, inquiry->questions, inquiry->count, open);
    inquiry->cursor++;
    inquiry->open_count++;
    return open;
}

void question_rule(struct question *question, const struct policy *policy, struct inquiry *inquiry)
{
    bool is_route = question->resource == RESOURCE_ROUTE;
    const struct provider *provider = is_route ? &roles_provider : policy->provider;

    if (text_equal(question->role, ROLE_OWNER))
        question->ruling = RULING_OWNER;
    else if (!policy->checks_roles && !is_route)
        question->ruling = RULING_DISABLED;
    else if (provider->rule != NULL)
        question->ruling = provider->rule(policy, question);
    else
        *question = *inquiry_obtain(inquiry, question);

    if (question->ruling == RULING_PROVIDER_FAILED && policy->fails_open)
        question->ruling = RULING_FAIL_OPEN;
}

char *question_describe(const struct question *question, struct arena *arena)
{
    switch (question->ruling) {
    case RULING_OWNER:
        return ROLE_OWNER;
    case RULING_DISABLED:
        return "authorization.enabled";
    case RULING_UNKNOWN_ROLE:
        return text_is_empty(question->role) ? "authorization.default_role" : "authorization.roles";
    case RULING_MISSING_DENIED:
    case RULING_MISSING_ALLOWED:
        return "authorization.missing_policy";
    case RULING_PROVIDER_FAILED:
    case RULING_FAIL_OPEN:
        return "authorization.fail_closed";
    case RULING_OPEN:
    case RULING_PROVIDER_DENIED:
    case RULING_PROVIDER_ALLOWED:
        return "authorization.provider";
    default:
        return arena_format(arena, "authorization.roles.%s.%s.%s", question->role,
                            resources[question->resource].key,
                            question->ruling == RULING_DENY_LIST ? "deny" : "allow");
    }
}

int question_refuse(const struct question *question, struct error *error)
{
    const char *name = resources[question->resource].name;
    const char *role = question->role;

    if (question->ruling == RULING_PROVIDER_FAILED)
        return error_set(error, ERROR_PROVIDER_UNAVAILABLE, "provider");
    if (!text_is_empty(question->reason))
        return error_set(error, ERROR_PROVIDER_DENIED, question->target, name, question->reason);
    if (text_is_empty(role) && question->is_for_user)
        return error_set(error, ERROR_NO_ROLE, question->principal->on_behalf_of->user);
    if (question->ruling == RULING_UNKNOWN_ROLE)
        return error_set(error, ERROR_UNKNOWN_ROLE, role);
    if (question->ruling == RULING_MISSING_DENIED)
        return error_set(error, ERROR_NO_POLICY, name, role, resources[question->resource].key);
    if (question->resource == RESOURCE_SANDBOX)
        return error_set(error, ERROR_SANDBOX_DENIED, name, role);
    return error_set(error, ERROR_ACCESS_DENIED, question->target, name, role);
}
