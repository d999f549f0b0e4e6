#include "authz/gate.h"

#include <assert.h>

#include "authz/presets.h"
#include "authz/roles.h"
#include "base/text.h"

struct grant {
    enum permission permission;
    bool covers_any_job;
    bool is_best_effort;
    PbLimits limits;
};

/* One petition on its way through the checks. */
struct hearing {
    const struct policy *policy;
    const struct keyring *keyring;
    const struct petition *petition;
    const char *role;
    struct arena *arena;
    struct grant grant;
    const char *rule;
    struct error *error;
};

static int access_check(struct hearing *hearing, enum resource resource, const char *target)
{
    enum ruling ruling = role_rule(hearing->policy, hearing->role, resource, target);

    hearing->rule = ruling_describe(ruling, hearing->role, resource, hearing->arena);
    if (ruling_permits(ruling))
        return 0;
    return ruling_refuse(ruling, hearing->role, resource, target, hearing->error);
}

/* A waiting or running job comes back through here, by when its token may have gone. */
static int token_check(struct hearing *hearing)
{
    const char *token_id = hearing->petition->principal->token_id;

    if (!text_is_empty(token_id) && keyring_find_id(hearing->keyring, token_id) == NULL)
        return error_set(hearing->error, ERROR_AUTH_INVALID_TOKEN, "token");
    return 0;
}

/* The broker's own user may be a worker too, so that a worker beside it needs no token. */
static int service_check(struct hearing *hearing)
{
    const PbPrincipal *principal = hearing->petition->principal;
    bool is_worker = !text_is_empty(principal->environment);
    bool is_owner_peer = text_is_empty(principal->token_id);

    if (hearing->petition->permission != PERMISSION_WORKER)
        return is_worker ? error_set(hearing->error, ERROR_WORKER_TOKEN_MISUSED, "token") : 0;
    if (!is_worker && !is_owner_peer)
        return error_set(hearing->error, ERROR_WORKER_TOKEN_REQUIRED, "Workers");
    return 0;
}

static int sandbox_check(struct hearing *hearing)
{
    enum permission permission = hearing->petition->permission;
    const char *route =
        permission == PERMISSION_JOB_READ ? ROUTE_JOBS_READ_ANY : ROUTE_JOBS_CONTROL_ANY;

    if (permission < PERMISSION_JOB_READ)
        return 0;
    if (permission != PERMISSION_JOB_START && access_check(hearing, RESOURCE_ROUTE, route) == 0) {
        hearing->grant.covers_any_job = true;
        return 0;
    }
    return access_check(hearing, RESOURCE_SANDBOX, "*");
}

static int route_check(struct hearing *hearing)
{
    if (hearing->petition->permission != PERMISSION_ROUTE)
        return 0;
    return access_check(hearing, RESOURCE_ROUTE, hearing->petition->route);
}

static int tools_check(struct hearing *hearing)
{
    const PbNeeds *needs = hearing->petition->needs;
    int status = 0;

    for (size_t i = 0; status == 0 && i < needs->n_tools; i++)
        status = access_check(hearing, RESOURCE_TOOL, needs->tools[i]);
    return status;
}

static int profile_check(struct hearing *hearing)
{
    return access_check(hearing, RESOURCE_PROFILE, hearing->petition->needs->profile);
}

static int limits_check(struct hearing *hearing)
{
    const struct policy *policy = hearing->policy;
    const PbNeeds *needs = hearing->petition->needs;
    const struct profile *profile = index_find(&policy->profiles, needs->profile);
    bool may_raise = policy->is_built_in && text_equal(hearing->role, ROLE_OWNER);

    if (profile == NULL) {
        hearing->rule = "profiles";
        return error_set(hearing->error, ERROR_PROFILE_UNKNOWN, needs->profile);
    }
    hearing->grant.is_best_effort = policy->is_best_effort;
    if (limits_grant(&profile->limits, needs->limits, may_raise, &hearing->grant.limits,
                     hearing->error) == 0)
        return 0;
    hearing->rule = arena_format(hearing->arena, "profiles.%s.resources", profile->name);
    return -EACCES;
}

static const struct check {
    int (*perform)(struct hearing *hearing);
    bool is_for_jobs;
} checks[] = {
    {token_check},
    {service_check},
    {sandbox_check},
    {route_check},
    {tools_check, .is_for_jobs = true},
    {profile_check, .is_for_jobs = true},
    {limits_check, .is_for_jobs = true},
};

int gate_decide(const struct policy *policy, const struct keyring *keyring,
                const struct petition *petition, struct arena *arena, struct decision *decision,
                struct error *error)
{
    const char *role = petition->principal->role;
    struct hearing hearing = {
        .policy = policy,
        .keyring = keyring,
        .petition = petition,
        .role = text_is_empty(role) ? policy->config->authorization->default_role : role,
        .arena = arena,
        .grant.permission = petition->permission,
        .rule = "identity",
        .error = error,
    };
    int status = 0;

    assert(petition->permission != 0);
    for (size_t i = 0; status == 0 && i < COUNT_OF(checks); i++)
        if (!checks[i].is_for_jobs || petition->permission == PERMISSION_JOB_START)
            status = checks[i].perform(&hearing);

    decision->rule = hearing.rule;
    decision->grant = status == 0 ? grant_copy(&hearing.grant, arena) : NULL;
    return status;
}

PbNeeds *gate_needs_of(const PbJob *job, struct arena *arena)
{
    PbNeeds *needs = pb_needs_new(arena);
    char *how = text_is_empty(job->language) ? TOOL_SHELL : TOOL_CODE;

    ARENA_APPEND(arena, needs->tools, needs->n_tools, job->n_argv > 0 ? TOOL_EXEC : how);
    if (job->n_files > 0)
        ARENA_APPEND(arena, needs->tools, needs->n_tools, TOOL_WRITE_FILE);
    if (job->n_fetch > 0)
        ARENA_APPEND(arena, needs->tools, needs->n_tools, TOOL_READ_FILE);
    needs->profile = text_is_empty(job->profile) ? PROFILE_DEFAULT : job->profile;
    needs->limits = job->limits;
    return needs;
}

const struct grant *grant_copy(const struct grant *grant, struct arena *arena)
{
    return arena_copy(arena, grant, sizeof(*grant));
}

bool grant_covers_any_job(const struct grant *grant)
{
    return grant->covers_any_job;
}

const PbLimits *grant_limits(const struct grant *grant)
{
    assert(grant->permission == PERMISSION_JOB_START);
    return &grant->limits;
}

PbAssignment *grant_assign(const struct grant *grant, Bytes job, struct arena *arena)
{
    PbAssignment *assignment = pb_assignment_new(arena);

    assignment->job = job;
    assignment->limits = arena_copy(arena, grant_limits(grant), sizeof(PbLimits));
    assignment->best_effort = grant->is_best_effort;
    return assignment;
}
