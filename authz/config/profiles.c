/* This file checks the configuration's profiles and environments, and adds them to the policy. */
#include "authz/config/settings.h"
#include "authz/policy/network.h"
#include "authz/policy/presets.h"
#include "authz/policy/rights.h"
#include "authz/policy/values.h"
#include "base/text.h"
#include "proto/link/address.h"

#define ENVIRONMENTS_MAX 64
#define ISOLATION_VARIABLE "SANDGATE_ISOLATION"

static int environment_add(struct policy *policy, const char *name, const PbEnvironment *given,
                           struct error *error)
{
    struct environment *environment = arena_take(policy->arena, sizeof(*environment));
    const char *path = arena_format(policy->arena, "environments.%s", name);

    if (name_check(path, name, error) < 0 ||
        environment_from_message(given, name, path, environment, error) < 0)
        return -EINVAL;
    if (policy->environment_count > 0 && text_equal(name, ENVIRONMENT_DEFAULT))
        policy->environments[0] = environment;
    else
        ARENA_APPEND(policy->arena, policy->environments, policy->environment_count, environment);
    return 0;
}

/* The variable is for a broker that has no configuration. It can only add to what a file says. */
static int isolation_apply(const PbConfig *config, struct policy *policy, struct error *error)
{
    bool is_in_file = false;

    if (isolation_parse(ISOLATION_VARIABLE, text_or_empty(getenv(ISOLATION_VARIABLE)),
                        &policy->requires_gvisor, error) < 0 ||
        (config->execution != NULL &&
         isolation_parse("execution.isolation", config->execution->isolation, &is_in_file, error) <
             0))
        return -EINVAL;
    policy->requires_gvisor |= is_in_file;
    return 0;
}

int environments_apply(PbConfig *config, struct policy *policy, struct error *error)
{
    if (config->n_environments > ENVIRONMENTS_MAX)
        return error_set(error, ERROR_TOO_LARGE, "environments", "64", "Let profiles share them");

    int status = environment_add(policy, ENVIRONMENT_DEFAULT, NULL, error);
    for (size_t i = 0; status == 0 && i < config->n_environments; i++)
        status = environment_add(policy, config->environments[i]->key,
                                 config->environments[i]->value, error);
    if (status == 0)
        status = isolation_apply(config, policy, error);
    return status < 0 ? status : guard_from_message(config->execution, &policy->guard, error);
}

static int environment_choose(const struct policy *policy, const PbProfile *given, const char *path,
                              struct profile *profile, struct error *error)
{
    const struct environment *named = policy_environment(
        policy, text_is_empty(given->environment) ? ENVIRONMENT_DEFAULT : given->environment);

    if (named == NULL)
        return error_set(error, ERROR_INVALID_VALUE,
                         arena_format(policy->arena, "%s.environment", path),
                         "names no environment", "Name one under 'environments', or remove it");

    bool is_redirected = policy->guard.is_managed_only && text_equal(named->driver, DRIVER_LOCAL);
    profile->environment = is_redirected ? policy->environments[0] : named;
    return 0;
}

static int local_ports_validate(const struct policy *policy, const PbNetwork *network,
                                const char *path, struct error *error)
{
    for (size_t i = 0; network != NULL && network->ports != NULL && i < network->ports->n_names;
         i++)
        if (listen_ports_have(&policy->listen_ports, port_parse(network->ports->names[i])))
            return error_set(error, ERROR_INVALID_VALUE,
                             arena_format(policy->arena, "%s.network.ports", path),
                             "has the port that the broker listens on",
                             "Remove it: no job may reach the broker");
    return 0;
}

static int profile_add(struct policy *policy, const char *name, const PbProfile *given,
                       struct error *error)
{
    struct arena *arena = policy->arena;
    struct profile *profile = arena_take(arena, sizeof(*profile));
    const PbSafety *safety = given->safety != NULL ? given->safety : pb_safety_new(arena);
    const char *path = arena_format(arena, "profiles.%s", name);

    profile->name = name;
    profile->requires_sandbox =
        safety->require_sandbox_setting_case == 0 || safety->require_sandbox;
    profile->requires_checkpoints = safety->require_checkpoints;
    profile->requires_approval = safety->require_approval;
    if (name_check(path, name, error) < 0 ||
        environment_choose(policy, given, path, profile, error) < 0 ||
        limits_from_resources(given->resources, arena_format(arena, "%s.resources", path),
                              &profile->limits, error) < 0)
        return -EINVAL;
    if (isolation_parse(arena_format(arena, "%s.isolation", path), given->isolation,
                        &profile->requires_gvisor, error) < 0 ||
        rights_validate(given, path, error) < 0 ||
        local_ports_validate(policy, given->network, path, error) < 0)
        return -EINVAL;

    profile->given = given;
    profile->packed = rights_pack(given, arena);
    profile->programs = rights_programs(given, arena);
    index_add(&policy->profiles, name, profile);
    return 0;
}

int profiles_apply(PbConfig *config, struct policy *policy, struct error *error)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < config->n_profiles; i++)
        status = profile_add(policy, config->profiles[i]->key, config->profiles[i]->value, error);
    if (status == 0 && index_find(&policy->profiles, PROFILE_DEFAULT) == NULL)
        status = profile_add(policy, PROFILE_DEFAULT, pb_profile_new(policy->arena), error);
    return status;
}
