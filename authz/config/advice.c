#include "authz/config/advice.h"

#include "authz/policy/rights.h"
#include "authz/providers/provider.h"
#include "authz/providers/roles.h"
#include "base/text.h"
#include "proto/options/options.h"

struct adviser {
    const struct policy *policy;
    struct arena *arena;
    struct string_list warnings;
};

#define warn(adviser, ...) string_list_add(&(adviser)->warnings, (adviser)->arena, __VA_ARGS__)

static enum access_decision access_decision_of(const struct adviser *adviser, const char *role,
                                               enum resource resource, const char *target)
{
    return roles_provider.rule(
        adviser->policy,
        &(struct provider_query){.role = role, .resource = resource, .target = target});
}

static bool may_use(const struct adviser *adviser, const char *role, enum resource resource,
                    const char *target)
{
    return access_decision_permits(access_decision_of(adviser, role, resource, target));
}

static void tools_examine(struct adviser *adviser, const char *role)
{
    static const char *const sandbox_tools[] = {
        TOOL_EXEC,     TOOL_SHELL, TOOL_CODE, TOOL_INLINE,     TOOL_READ_FILE, TOOL_WRITE_FILE,
        TOOL_LIST_DIR, TOOL_GLOB,  TOOL_GREP, TOOL_CHECKPOINT, TOOL_FORWARD,   TOOL_IMAGE,
    };
    const char *starter = may_use(adviser, role, RESOURCE_TOOL, TOOL_EXEC) ? TOOL_EXEC : TOOL_CODE;

    if (!may_use(adviser, role, RESOURCE_SANDBOX, "*")) {
        for (size_t i = 0; i < COUNT_OF(sandbox_tools); i++) {
            if (access_decision_of(adviser, role, RESOURCE_TOOL, sandbox_tools[i]) ==
                ACCESS_DECISION_ALLOW_LIST) {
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

/* Warns about a rule that names a tool such as "bash". This is not an error, because agent
 * frameworks have tools with these names. */
static void shell_names_examine(struct adviser *adviser, const char *role)
{
    static const char *const names[] = {"bash", "Bash", "sh", "terminal"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (access_decision_of(adviser, role, RESOURCE_TOOL, names[i]) ==
                ACCESS_DECISION_DENY_LIST &&
            may_use(adviser, role, RESOURCE_SANDBOX, "*") &&
            may_use(adviser, role, RESOURCE_TOOL, TOOL_SHELL))
            warn(adviser,
                 "authorization.roles.%s.tools: denying '%s' binds only a framework that asks "
                 "about its own tool. Sandgate's are 'shell', 'exec' and 'code'.",
                 role, names[i]);
}

static void role_examine(struct adviser *adviser, const char *name)
{
    if (adviser->policy->checks_roles && adviser->policy->provider == &roles_provider) {
        tools_examine(adviser, name);
        shell_names_examine(adviser, name);
    }
    if (may_use(adviser, name, RESOURCE_ROUTE, ROUTE_APPROVALS_DECIDE) &&
        may_use(adviser, name, RESOURCE_ROUTE, ROUTE_TOKENS_WRITE) &&
        may_use(adviser, name, RESOURCE_SANDBOX, "*"))
        warn(adviser,
             "authorization.roles.%s.routes: with tokens:write it can make a second name, and "
             "approve its own jobs. Give the two routes to different roles.",
             name);
}

static void profile_examine(struct adviser *adviser, const char *name,
                            const char *named_environment)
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
    else if ((profile->requires_gvisor || adviser->policy->requires_gvisor) &&
             profile->given->n_workspaces + profile->given->n_mounts > 0 &&
             !profile->given->local_locks)
        warn(adviser,
             "profiles.%s: its jobs will be refused, because gVisor does not share file locks on "
             "its folders. Add 'local_locks: true' if nothing there relies on them.",
             name);
    else if (!text_is_empty(named_environment) && !text_equal(named_environment, environment->name))
        warn(adviser,
             "profiles.%s: '%s' is local, so its jobs go to 'default'. See "
             "execution.managed_sandbox_only.",
             name, named_environment);
}

struct string_list advice_for(const struct policy *policy, struct arena *arena)
{
    const PbConfig *config = policy->config;
    struct adviser adviser = {policy, arena};
    bool has_default = false;

    for (size_t i = 0; i < config->authorization->n_roles; i++)
        role_examine(&adviser, config->authorization->roles[i]->key);
    for (size_t i = 0; i < config->n_profiles; i++) {
        profile_examine(&adviser, config->profiles[i]->key,
                        config->profiles[i]->value->environment);
        has_default |= text_equal(config->profiles[i]->key, PROFILE_DEFAULT);
    }
    if (!has_default)
        profile_examine(&adviser, PROFILE_DEFAULT, "");
    return adviser.warnings;
}
