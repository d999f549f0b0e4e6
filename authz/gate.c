#include "authz/gate.h"

#include <assert.h>
#include <sys/param.h>

#include "authz/delegation.h"
#include "authz/grant_private.h"
#include "authz/guard.h"
#include "authz/policy/presets.h"
#include "authz/providers/roles.h"
#include "authz/rights.h"
#include "base/text.h"
#include "proto/result.h"

#define COMPILE_USUAL_MS 120000

/* One petition on its way through the checks. */
struct hearing {
    const struct policy *policy;
    const struct keyring *keyring;
    const struct petition *petition;
    struct inquiry *inquiry;
    struct decision *decision;
    struct error *error;

    const char *role;
    const char *user_role; /* NULL unless the call is delegated. */
    const struct profile *profile;
    struct question latest; /* It explains the decision, unless `decision` gets another rule. */
    struct grant grant;
};

/* Passes `status` on. If it is a refusal, it is put down to that setting. */
static int blame(struct hearing *hearing, int status, const char *rule)
{
    if (status < 0)
        hearing->decision->rule = rule;
    return status;
}

static int profile_blame(struct hearing *hearing, int status, const char *key)
{
    if (status == 0)
        return 0;
    return blame(
        hearing, status,
        arena_format(hearing->inquiry->arena, "profiles.%s.%s", hearing->profile->name, key));
}

static bool role_permits(struct hearing *hearing, bool is_for_user, enum resource resource,
                         const char *target)
{
    const char *action = hearing->petition->query.action;

    hearing->latest = (struct question){
        .principal = hearing->petition->principal,
        .is_for_user = is_for_user,
        .role = is_for_user ? hearing->user_role : hearing->role,
        .resource = resource,
        .action = text_is_empty(action) ? ACTION_USUAL : action,
        .target = resource == RESOURCE_SANDBOX ? "*" : target,
    };
    question_rule(&hearing->latest, hearing->policy, hearing->inquiry);
    hearing->decision->has_failed_open |= hearing->latest.ruling == RULING_FAIL_OPEN;
    return ruling_permits(hearing->latest.ruling);
}

/* A delegated call needs both roles, and has only one route open to it. */
static int access_demand(struct hearing *hearing, enum resource resource, const char *target)
{
    bool is_delegated = hearing->user_role != NULL;

    if (is_delegated && resource == RESOURCE_ROUTE && !text_equal(target, ROUTE_APPROVALS_DECIDE))
        return blame(hearing, error_set(hearing->error, ERROR_ROUTE_NOT_DELEGABLE, target),
                     "on_behalf_of");

    hearing->decision->rule = NULL;
    if (role_permits(hearing, false, resource, target) &&
        (!is_delegated || role_permits(hearing, true, resource, target)))
        return 0;
    return question_refuse(&hearing->latest, hearing->error);
}

/* A waiting or running job comes back through here, by when its token may have gone. */
static int token_check(struct hearing *hearing)
{
    if (!keyring_vouches_for(hearing->keyring, hearing->petition->principal->token_id))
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

static int delegation_check(struct hearing *hearing)
{
    if (hearing->user_role == NULL)
        return 0;
    hearing->decision->rule = NULL;
    if (role_permits(hearing, false, RESOURCE_ROUTE, ROUTE_PRINCIPALS_DELEGATE))
        return 0;
    return question_refuse(&hearing->latest, hearing->error);
}

static int sandbox_check(struct hearing *hearing)
{
    enum permission permission = hearing->petition->permission;
    const char *route =
        permission == PERMISSION_JOB_READ ? ROUTE_JOBS_READ_ANY : ROUTE_JOBS_CONTROL_ANY;

    if (permission < PERMISSION_SANDBOX)
        return 0;
    if ((permission == PERMISSION_JOB_READ || permission == PERMISSION_JOB_CONTROL) &&
        access_demand(hearing, RESOURCE_ROUTE, route) == 0) {
        hearing->grant.covers_any_job = true;
        return 0;
    }
    return access_demand(hearing, RESOURCE_SANDBOX, "*");
}

static int route_check(struct hearing *hearing)
{
    if (hearing->petition->permission != PERMISSION_ROUTE)
        return 0;
    hearing->grant.covers_any_job = text_equal(hearing->petition->route, ROUTE_APPROVALS_DECIDE);
    return access_demand(hearing, RESOURCE_ROUTE, hearing->petition->route);
}

static int upload_check(struct hearing *hearing)
{
    if (hearing->petition->permission != PERMISSION_UPLOAD)
        return 0;
    return access_demand(hearing, RESOURCE_TOOL, TOOL_UPLOAD);
}

/* A "no" is an answer. Only a provider that cannot say refuses the query itself. */
static int query_check(struct hearing *hearing)
{
    const struct access_query *query = &hearing->petition->query;
    struct decision *decision = hearing->decision;
    struct arena *arena = hearing->inquiry->arena;

    if (hearing->petition->permission != PERMISSION_QUERY)
        return 0;
    decision->permitted = arena_take(arena, query->count + 1);
    for (size_t i = 0; i < query->count; i++) {
        decision->permitted[i] = access_demand(hearing, query->resource, query->targets[i]) == 0;
        if (!decision->permitted[i] && hearing->error->retryable)
            return -EAGAIN;
        if (!decision->permitted[i] && decision->denial == NULL)
            decision->denial = arena_copy(arena, hearing->error, sizeof(*hearing->error));
    }
    return 0;
}

static int tools_check(struct hearing *hearing)
{
    const PbNeeds *needs = hearing->petition->needs;
    int status = 0;

    for (size_t i = 0; status == 0 && i < needs->n_tools; i++)
        status = access_demand(hearing, RESOURCE_TOOL, needs->tools[i]);
    return status;
}

static int profile_check(struct hearing *hearing)
{
    return access_demand(hearing, RESOURCE_PROFILE, hearing->petition->needs->profile);
}

/* After the role has been asked, so that a caller learns nothing of profiles that it may not use.
 */
static int profile_find(struct hearing *hearing)
{
    const char *name = hearing->petition->needs->profile;
    struct terms *terms = &hearing->grant.terms;

    hearing->profile = index_find(&hearing->policy->profiles, name);
    if (hearing->profile == NULL)
        return blame(hearing, error_set(hearing->error, ERROR_PROFILE_UNKNOWN, name), "profiles");
    terms->environment = *hearing->profile->environment;
    terms->guard = hearing->policy->guard;
    terms->is_best_effort = hearing->policy->is_best_effort;
    terms->profile = hearing->profile->packed;
    terms->broker_ports = hearing->policy->listen_ports;
    text_copy(terms->profile_name, sizeof(terms->profile_name), name);
    return 0;
}

static int environment_check(struct hearing *hearing)
{
    const struct guard *guard = &hearing->policy->guard;

    return blame(hearing, guard_check(guard, hearing->profile->environment, hearing->error),
                 guard->requires_kubernetes ? "execution.mode" : "execution.managed_sandbox_only");
}

static int confinement_check(struct hearing *hearing)
{
    const struct profile *profile = hearing->profile;

    bool is_held = hearing->petition->needs->sandbox_limits != NULL;

    if (environment_is_confined(profile->environment) || !(profile->requires_sandbox || is_held))
        return 0;
    return profile_blame(hearing,
                         error_set(hearing->error,
                                   is_held ? ERROR_HELD_UNCONFINED : ERROR_SANDBOX_REQUIRED,
                                   profile->name),
                         "safety.require_sandbox");
}

/* A sandbox that is used once leaves nothing to undo. */
static int checkpoint_check(struct hearing *hearing)
{
    const struct profile *profile = hearing->profile;

    hearing->grant.terms.needs_checkpoint =
        profile->requires_checkpoints && !hearing->petition->needs->is_read_only;
    if (!profile->requires_checkpoints || environment_is_confined(profile->environment))
        return 0;
    return profile_blame(hearing,
                         error_set(hearing->error, ERROR_CHECKPOINT_REQUIRED, profile->name),
                         "safety.require_checkpoints");
}

static int program_check(struct hearing *hearing)
{
    const struct profile *profile = hearing->profile;
    const char *program = hearing->petition->needs->program;
    const PbNameSet *shells = profile->given->shells;
    bool is_shell_text = text_is_empty(program);

    if (!rights_list_programs(profile->given) || hearing->petition->needs->has_no_program ||
        (is_shell_text ? shells != NULL && shells->n_names > 0
                       : words_have(&profile->programs, program)))
        return 0;
    error_set(hearing->error, ERROR_EXECUTABLE_NOT_ALLOWED, is_shell_text ? TOOL_SHELL : program,
              profile->name,
              profile->programs.count > 0
                  ? words_join(&profile->programs, ", ", hearing->inquiry->arena)
                  : "-");
    return profile_blame(hearing, -EACCES, is_shell_text ? "shells" : "executables");
}

/* With no configuration file, the owner's word takes the place of a profile's. */
static bool caller_sets_own_terms(const struct hearing *hearing)
{
    return hearing->policy->is_built_in && text_equal(hearing->role, ROLE_OWNER);
}

static int shortcuts_check(struct hearing *hearing)
{
    if (!hearing->petition->needs->has_shortcuts || caller_sets_own_terms(hearing))
        return 0;
    return blame(hearing, error_set(hearing->error, ERROR_SHORTCUT_DENIED, "shortcuts"),
                 "profiles");
}

static int image_check(struct hearing *hearing)
{
    const char *asked = hearing->petition->needs->image;
    const struct profile *profile = hearing->profile;
    struct terms *terms = &hearing->grant.terms;

    if (text_is_empty(asked))
        return 0;

    const char *granted =
        caller_sets_own_terms(hearing) ? asked : rights_grant_image(profile->given, asked);
    if (granted == NULL)
        return profile_blame(
            hearing, error_set(hearing->error, ERROR_IMAGE_NOT_ALLOWED, asked, profile->name),
            "images");
    text_copy(terms->image, sizeof(terms->image), granted);
    return 0;
}

/* A job in a held sandbox has the profile's ceilings, and the sandbox's limits as its defaults. */
static int job_limits_grant(struct hearing *hearing, const PbLimits *asked, PbLimits *ret_limits)
{
    int status = limits_grant(&hearing->profile->limits, asked, caller_sets_own_terms(hearing),
                              ret_limits, hearing->error);

    if (status < 0 || hearing->petition->needs->sandbox_limits == NULL)
        return profile_blame(hearing, status, "resources");
    return blame(hearing,
                 limits_grant_within(&hearing->grant.terms.sandbox_limits, asked, ret_limits,
                                     hearing->error),
                 "sandbox");
}

static int limits_check(struct hearing *hearing)
{
    const PbNeeds *needs = hearing->petition->needs;
    struct terms *terms = &hearing->grant.terms;

    if (needs->sandbox_limits != NULL &&
        limits_grant(&hearing->profile->limits, needs->sandbox_limits,
                     caller_sets_own_terms(hearing), &terms->sandbox_limits, hearing->error) < 0)
        return profile_blame(hearing, -EACCES, "resources");

    int status = job_limits_grant(hearing, needs->limits, &terms->limits);
    if (status == 0 && needs->compile_limits != NULL)
        status = job_limits_grant(hearing, needs->compile_limits, &terms->compile_limits);

    if (needs->compile_limits != NULL && needs->compile_limits->wall_ms == 0)
        terms->compile_limits.wall_ms = MIN(terms->compile_limits.wall_ms, COMPILE_USUAL_MS);
    if (needs->sandbox_limits != NULL && needs->is_background &&
        (needs->limits == NULL || needs->limits->wall_ms == 0))
        terms->limits.wall_ms = 0;
    return status;
}

static int quota_check(struct hearing *hearing)
{
    const struct petition *petition = hearing->petition;
    const char *roles[] = {hearing->role, hearing->user_role};
    struct quota_usage usage = {0};

    if (petition->measure != NULL)
        usage = petition->measure(petition->context);
    usage.starts_program = !petition->needs->has_no_program;
    for (size_t i = 0; i < COUNT_OF(roles) && roles[i] != NULL; i++)
        if (quota_check_role(hearing->policy, roles[i], &usage, &hearing->grant.terms.quota,
                             hearing->error) < 0)
            return blame(hearing, -EAGAIN,
                         arena_format(hearing->inquiry->arena, "authorization.roles.%s.quota.%s",
                                      roles[i], hearing->error->target));
    return 0;
}

static int approval_check(struct hearing *hearing)
{
    const struct profile *profile = hearing->profile;

    hearing->grant.terms.needs_approval =
        profile->requires_approval && !hearing->petition->needs->is_read_only;
    if (!hearing->grant.terms.needs_approval || !hearing->petition->needs->has_streamed_input)
        return 0;
    return profile_blame(hearing,
                         error_set(hearing->error, ERROR_APPROVAL_INPUT_OPEN, profile->name),
                         "safety.require_approval");
}

/* tests/mutate_gate.py empties each function whose name ends in _check, to see that a test fails.
 */
static const struct stage {
    int (*perform)(struct hearing *hearing);
    bool is_for_jobs;
} stages[] = {
    {token_check},
    {service_check},
    {delegation_check},
    {sandbox_check},
    {route_check},
    {upload_check},
    {query_check},
    {tools_check, .is_for_jobs = true},
    {profile_check, .is_for_jobs = true},
    {profile_find, .is_for_jobs = true},
    {environment_check, .is_for_jobs = true},
    {confinement_check, .is_for_jobs = true},
    {checkpoint_check, .is_for_jobs = true},
    {program_check, .is_for_jobs = true},
    {shortcuts_check, .is_for_jobs = true},
    {image_check, .is_for_jobs = true},
    {limits_check, .is_for_jobs = true},
    {quota_check, .is_for_jobs = true},
    {approval_check, .is_for_jobs = true},
};

int gate_decide(const struct policy *policy, const struct keyring *keyring,
                const struct petition *petition, struct inquiry *inquiry, struct decision *decision,
                struct error *error)
{
    const PbPrincipal *principal = petition->principal;
    struct hearing hearing = {
        policy,
        keyring,
        petition,
        inquiry,
        decision,
        error,
        .role = text_is_empty(principal->role) ? policy->config->authorization->default_role
                                               : principal->role,
        .user_role = principal->on_behalf_of != NULL ? delegation_role(policy, principal) : NULL,
        .grant.permission = petition->permission,
    };
    int status = 0;

    assert(petition->permission != 0);
    inquiry->cursor = 0;
    *decision = (struct decision){
        .rule = "identity",
        .user_role = arena_string(inquiry->arena, text_or_empty(hearing.user_role)),
    };
    for (size_t i = 0; status == 0 && i < COUNT_OF(stages); i++)
        if (!stages[i].is_for_jobs || petition->permission == PERMISSION_JOB_START)
            status = stages[i].perform(&hearing);

    if (inquiry->open_count > 0)
        return -EINPROGRESS;
    if (status == 0 && decision->has_failed_open)
        decision->rule = "authorization.fail_closed";
    if (decision->rule == NULL)
        decision->rule = question_describe(&hearing.latest, inquiry->arena);
    if (status == 0)
        decision->grant = grant_copy(&hearing.grant, inquiry->arena);
    return status == 0 ? 0 : -EACCES;
}
