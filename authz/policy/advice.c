#include "authz/policy/advice.h"

#include "authz/providers/provider.h"
#include "authz/providers/roles.h"
#include "authz/rights.h"
#include "base/text.h"
#include "proto/options.h"

struct adviser {
    const struct policy *policy;
    struct arena *arena;
    struct words warnings;
};

#define warn(adviser, ...) words_add(&(adviser)->warnings, (adviser)->arena, __VA_ARGS__)

static enum ruling ruling_of(const struct adviser *adviser, const char *role,
                             enum resource resource, const char *target)
{
    return roles_provider.rule(
        adviser->policy, &(struct question){.role = role, .resource = resource, .target = target});
}

static bool may_use(const struct adviser *adviser, const char *role, enum resource resource,
                    const char *target)
{
    return ruling_permits(ruling_of(adviser, role, resource, target));
}

static void tools_review(struct adviser *adviser, const char *role)
{
    static const char *const sandbox_tools[] = {
        TOOL_EXEC,     TOOL_SHELL, TOOL_CODE, TOOL_INLINE,     TOOL_READ_FILE, TOOL_WRITE_FILE,
        TOOL_LIST_DIR, TOOL_GLOB,  TOOL_GREP, TOOL_CHECKPOINT, TOOL_FORWARD,
    };
    const char *starter = may_use(adviser, role, RESOURCE_TOOL, TOOL_EXEC) ? TOOL_EXEC : TOOL_CODE;

    if (!may_use(adviser, role, RESOURCE_SANDBOX, "*")) {
        for (size_t i = 0; i < COUNT_OF(sandbox_tools); i++) {
            if (ruling_of(adviser, role, RESOURCE_TOOL, sandbox_tools[i]) == RULING_ALLOW_LIST) {
                warn(adviser,
                     "authorization.roles.%s: it has the tool '%s' but not the sandbox, which that "
                     "needs. Allow the sandbox, or remove the tool.",
                     role, sandbox_tools[i]);
                return;
            }
        }
    } else if (!may_use(adviser, role, RESOURCE_TOOL, TOOL_SHELL) &&
               may_use(adviser, role, RESOURCE_TOOL, starter)) {
        warn(adviser,
             "authorization.roles.%s: 'shell' is denied, but '%s' can start one. The sandbox is "
             "the boundary, not the list of tools.",
             role, starter);
    }
}

static bool route_exists(const struct policy *policy, const char *name)
{
    static const char *const routes[] = {
        ROUTE_APPROVALS_DECIDE,      ROUTE_AUDIT_READ,
        ROUTE_JOBS_CONTROL_ANY,      ROUTE_JOBS_READ_ANY,
        ROUTE_POLICY_RELOAD,         ROUTE_PRINCIPALS_DELEGATE,
        ROUTE_STATUS_READ,           ROUTE_TOKENS_READ,
        ROUTE_TOKENS_WRITE,          ROUTE_WORKERS_DRAIN,
        ROUTE_SANDBOXES_CONTROL_ANY, ROUTE_SANDBOXES_READ_ANY,
    };

    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (text_equal(routes[i], name))
            return true;
    return false;
}

static bool profile_exists(const struct policy *policy, const char *name)
{
    return index_find(&policy->profiles, name) != NULL;
}

/* A misspelt name in a deny list denies nothing. */
static void names_review(struct adviser *adviser, const char *role, const char *kind,
                         const PbRule *rule,
                         bool (*exists)(const struct policy *policy, const char *name))
{
    const PbNameSet *sets[] = {rule != NULL ? rule->allow : NULL, rule != NULL ? rule->deny : NULL};

    for (size_t i = 0; i < COUNT_OF(sets); i++)
        for (size_t j = 0; sets[i] != NULL && j < sets[i]->n_names; j++)
            if (!text_equal(sets[i]->names[j], "*") && !exists(adviser->policy, sets[i]->names[j]))
                warn(
                    adviser,
                    "authorization.roles.%s.%ss: there is no %s named '%.64s'. Check its spelling.",
                    role, kind, kind, sets[i]->names[j]);
}

static void role_review(struct adviser *adviser, const char *name, const PbRole *role)
{
    if (adviser->policy->checks_roles && adviser->policy->provider == &roles_provider)
        tools_review(adviser, name);
    names_review(adviser, name, "profile", role->profiles, profile_exists);
    names_review(adviser, name, "route", role->routes, route_exists);
    if (may_use(adviser, name, RESOURCE_ROUTE, ROUTE_APPROVALS_DECIDE) &&
        may_use(adviser, name, RESOURCE_ROUTE, ROUTE_TOKENS_WRITE) &&
        may_use(adviser, name, RESOURCE_SANDBOX, "*"))
        warn(adviser,
             "authorization.roles.%s.routes: with tokens:write it can make a second name, and "
             "approve its own jobs. Give the two routes to different roles.",
             name);
}

static void profile_review(struct adviser *adviser, const char *name, const char *named_environment)
{
    const struct profile *profile = index_find(&adviser->policy->profiles, name);
    const struct environment *environment = profile->environment;
    struct error error;

    if (guard_check(&adviser->policy->guard, environment, &error) < 0)
        warn(adviser, "profiles.%s: no environment can serve it. %s", name, error.message);
    else if (!environment_is_confined(environment) &&
             (profile->requires_sandbox || profile->requires_checkpoints))
        warn(adviser,
             "profiles.%s: no environment can serve it. '%s' is unconfined, but safety.%s is true.",
             name, environment->name,
             profile->requires_sandbox ? "require_sandbox" : "require_checkpoints");
    else if (!environment_is_confined(environment) && rights_need_sandbox(profile->given))
        warn(adviser,
             "profiles.%s: no environment can serve it. '%s' is unconfined, so it cannot enforce "
             "workspaces, mounts or a network.",
             name, environment->name);
    else if (!text_is_empty(named_environment) && !text_equal(named_environment, environment->name))
        warn(adviser,
             "profiles.%s: '%s' is local, so its jobs go to 'default'. See "
             "execution.managed_sandbox_only.",
             name, named_environment);
}

struct words advice_for(const struct policy *policy, struct arena *arena)
{
    const PbConfig *config = policy->config;
    struct adviser adviser = {policy, arena};
    bool has_default = false;

    for (size_t i = 0; i < config->authorization->n_roles; i++)
        role_review(&adviser, config->authorization->roles[i]->key,
                    config->authorization->roles[i]->value);
    for (size_t i = 0; i < config->n_profiles; i++) {
        profile_review(&adviser, config->profiles[i]->key, config->profiles[i]->value->environment);
        has_default |= text_equal(config->profiles[i]->key, PROFILE_DEFAULT);
    }
    if (!has_default)
        profile_review(&adviser, PROFILE_DEFAULT, "");
    return adviser.warnings;
}
