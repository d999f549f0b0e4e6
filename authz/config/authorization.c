/* This file checks the configuration's "authorization" section and applies it to the policy. */
#include "authz/config/bindings.h"
#include "authz/config/rule_names.h"
#include "authz/config/settings.h"
#include "authz/policy/values.h"
#include "authz/providers/opa.h"
#include "authz/providers/roles.h"
#include "base/text.h"

#define PROVIDER_TIMEOUT_USUAL_MS 500
#define PROVIDER_TIMEOUT_MAX_MS 10000

static int quota_validate(const PbQuota *quota, const char *role_path, struct arena *arena,
                          struct error *error)
{
    const struct {
        const char *key;
        bool is_zero;
    } figures[] = {
        {"running", quota->running_setting_case != 0 && quota->running == 0},
        {"queued", quota->queued_setting_case != 0 && quota->queued == 0},
        {"per_minute", quota->per_minute_setting_case != 0 && quota->per_minute == 0},
        {"images", quota->images_setting_case != 0 && quota->images == 0},
        {"image_storage", quota->image_storage != NULL && quota->image_storage->bytes == 0},
    };

    for (size_t i = 0; i < COUNT_OF(figures); i++)
        if (figures[i].is_zero)
            return error_set(error, ERROR_INVALID_VALUE,
                             arena_format(arena, "%s.quota.%s", role_path, figures[i].key),
                             "is zero", "Leave it out, or deny the role the sandbox or the tool");
    return 0;
}

static int role_add(struct policy *policy, const char *name, PbRole *role, struct error *error)
{
    const char *path = arena_format(policy->arena, "authorization.roles.%s", name);

    if (name_check(path, name, error) < 0 || rule_names_validate(policy, name, role, error) < 0 ||
        isolation_parse(arena_format(policy->arena, "%s.isolation", path), role->isolation,
                        &(bool){false}, error) < 0 ||
        (role->quota != NULL && quota_validate(role->quota, path, policy->arena, error) < 0))
        return -EINVAL;
    if (text_equal(name, ROLE_OWNER))
        return error_set(error, ERROR_INVALID_VALUE, path,
                         "is reserved for the user who starts the broker",
                         "Give the role another name");
    index_add(&policy->roles, name, role);
    return 0;
}

static int provider_choose(const PbProvider *given, struct policy *policy, struct error *error)
{
    policy->provider = given != NULL ? &opa_provider : &roles_provider;
    if (given == NULL)
        return 0;

    if (!text_starts_with(given->opa, "http://") && !text_starts_with(given->opa, "https://"))
        return error_set(error, ERROR_INVALID_VALUE, "authorization.provider.opa",
                         "is not an HTTP URL",
                         "Write it like http://127.0.0.1:8181/v1/data/sandgate/decision");

    uint64_t timeout_ms = given->timeout != NULL ? given->timeout->ms : PROVIDER_TIMEOUT_USUAL_MS;
    if (timeout_ms == 0 || timeout_ms > PROVIDER_TIMEOUT_MAX_MS)
        return error_set(error, ERROR_INVALID_VALUE, "authorization.provider.timeout",
                         "is out of range", "Give it 1ms to 10s");
    policy->provider_timeout_ms = (int64_t)timeout_ms;
    return 0;
}

static int role_refuse(const char *path, struct error *error)
{
    return error_set(error, ERROR_INVALID_VALUE, path, "names no role",
                     "Name one under authorization.roles");
}

static int references_validate(const PbAuthorization *given, const struct policy *policy,
                               struct error *error)
{
    if (!text_is_empty(given->default_role) &&
        index_find(&policy->roles, given->default_role) == NULL)
        return role_refuse("authorization.default_role", error);

    for (size_t i = 0; i < given->n_bindings; i++) {
        const char *role = given->bindings[i]->role;

        if (text_is_empty(role) || text_equal(role, ROLE_OWNER) || !role_is_usable(policy, role))
            return role_refuse(arena_format(policy->arena, "authorization.bindings[%zu].role", i),
                               error);
    }
    return bindings_validate(given, policy->arena, error);
}

int authorization_apply(PbConfig *config, struct policy *policy, struct error *error)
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
    policy->fails_open = given->fail_closed_setting_case != 0 && !given->fail_closed;

    for (size_t i = 0; status == 0 && i < given->n_roles; i++)
        status = role_add(policy, given->roles[i]->key, given->roles[i]->value, error);
    if (status == 0)
        status = provider_choose(given->provider, policy, error);
    return status < 0 ? status : references_validate(given, policy, error);
}
