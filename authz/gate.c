#include "authz/gate.h"

#include <assert.h>
#include <sys/param.h>

#include "authz/grant_private.h"
#include "authz/isolation.h"
#include "authz/policy/delegation.h"
#include "authz/policy/guard.h"
#include "authz/policy/image_rules.h"
#include "authz/policy/presets.h"
#include "authz/policy/rights.h"
#include "authz/providers/roles.h"
#include "base/text.h"
#include "proto/model/result.h"

#define COMPILE_USUAL_MS 120000
#define JUDGE_USUAL_MS 60000

/* This holds the state of one authorization request while the checks run. */
struct evaluation {
    const struct policy *policy;
    const struct token_table *tokens;
    const struct authz_request *authz_request;
    struct query_batch *queries;
    struct decision *decision;
    struct error *error;

    const char *role;
    const char *user_role; /* This is NULL unless the call is delegated. */
    const struct profile *profile;
    /* This is the last query made. It explains the decision, unless `decision` has its own rule. */
    struct provider_query latest;
    struct grant grant;
};

/* Returns `status` unchanged. If it is a refusal, this records `rule` as the setting that caused
 * it. */
static int rule_record(struct evaluation *evaluation, int status, const char *rule)
{
    if (status < 0)
        evaluation->decision->rule = rule;
    return status;
}

static int profile_rule_record(struct evaluation *evaluation, int status, const char *key)
{
    if (status == 0)
        return 0;
    return rule_record(
        evaluation, status,
        arena_format(evaluation->queries->arena, "profiles.%s.%s", evaluation->profile->name, key));
}

static bool role_permits(struct evaluation *evaluation, bool is_for_user, enum resource resource,
                         const char *target)
{
    const char *action = evaluation->authz_request->query.action;

    evaluation->latest = (struct provider_query){
        .principal = evaluation->authz_request->principal,
        .is_for_user = is_for_user,
        .role = is_for_user ? evaluation->user_role : evaluation->role,
        .resource = resource,
        .action = text_is_empty(action) ? ACTION_USUAL : action,
        .target = resource == RESOURCE_SANDBOX ? "*" : target,
    };
    provider_query_rule(&evaluation->latest, evaluation->policy, evaluation->queries);
    evaluation->decision->has_failed_open |= evaluation->latest.access == ACCESS_DECISION_FAIL_OPEN;
    return access_decision_permits(evaluation->latest.access);
}

/* Requires access to one target. A delegated call needs the access in both the service's role and
 * the user's role, and may use only one of the administrative routes. */
static int access_require(struct evaluation *evaluation, enum resource resource, const char *target)
{
    bool is_delegated = evaluation->user_role != NULL;

    if (is_delegated && resource == RESOURCE_ROUTE && !text_equal(target, ROUTE_APPROVALS_DECIDE))
        return rule_record(evaluation,
                           error_set(evaluation->error, ERROR_ROUTE_NOT_DELEGABLE, target),
                           "on_behalf_of");

    evaluation->decision->rule = NULL;
    if (role_permits(evaluation, false, resource, target) &&
        (!is_delegated || role_permits(evaluation, true, resource, target)))
        return 0;
    return provider_query_refuse(&evaluation->latest, evaluation->error);
}

/* Checks that the caller's token is still valid. Waiting and running jobs pass the gate again, and
 * their token may have expired or been revoked by then. */
static int token_check(struct evaluation *evaluation)
{
    if (!token_table_is_valid(evaluation->tokens, evaluation->authz_request->principal->token_id))
        return error_set(evaluation->error, ERROR_AUTH_INVALID_TOKEN, "token");
    return 0;
}

/* Keeps workers to the worker calls, and other callers away from them. The broker's own Unix user
 * may do both, so that a worker on the same host needs no token. */
static int service_check(struct evaluation *evaluation)
{
    const PbPrincipal *principal = evaluation->authz_request->principal;
    bool is_worker = !text_is_empty(principal->environment);
    bool is_owner_peer = text_is_empty(principal->token_id);

    if (evaluation->authz_request->permission != PERMISSION_WORKER)
        return is_worker ? error_set(evaluation->error, ERROR_WORKER_TOKEN_MISUSED, "token") : 0;
    if (!is_worker && !is_owner_peer)
        return error_set(evaluation->error, ERROR_WORKER_TOKEN_REQUIRED, "Workers");
    return 0;
}

static int delegation_check(struct evaluation *evaluation)
{
    if (evaluation->user_role == NULL)
        return 0;
    evaluation->decision->rule = NULL;
    if (role_permits(evaluation, false, RESOURCE_ROUTE, ROUTE_PRINCIPALS_DELEGATE))
        return 0;
    return provider_query_refuse(&evaluation->latest, evaluation->error);
}

static int sandbox_check(struct evaluation *evaluation)
{
    enum permission permission = evaluation->authz_request->permission;
    const char *route =
        permission == PERMISSION_JOB_READ ? ROUTE_JOBS_READ_ANY : ROUTE_JOBS_CONTROL_ANY;

    if (permission < PERMISSION_SANDBOX)
        return 0;
    if ((permission == PERMISSION_JOB_READ || permission == PERMISSION_JOB_CONTROL) &&
        access_require(evaluation, RESOURCE_ROUTE, route) == 0) {
        evaluation->grant.covers_any_job = true;
        return 0;
    }
    return access_require(evaluation, RESOURCE_SANDBOX, "*");
}

static int route_check(struct evaluation *evaluation)
{
    if (evaluation->authz_request->permission != PERMISSION_ROUTE)
        return 0;
    evaluation->grant.covers_any_job =
        text_equal(evaluation->authz_request->route, ROUTE_APPROVALS_DECIDE);
    return access_require(evaluation, RESOURCE_ROUTE, evaluation->authz_request->route);
}

static int upload_check(struct evaluation *evaluation)
{
    if (evaluation->authz_request->permission != PERMISSION_UPLOAD)
        return 0;
    return access_require(evaluation, RESOURCE_TOOL, TOOL_UPLOAD);
}

/* Answers a query about what the caller may use. A denial is a normal answer. The call itself is
 * refused only if the provider cannot answer. */
static int query_check(struct evaluation *evaluation)
{
    const struct access_query *query = &evaluation->authz_request->query;
    struct decision *decision = evaluation->decision;
    struct arena *arena = evaluation->queries->arena;

    if (evaluation->authz_request->permission != PERMISSION_QUERY)
        return 0;
    decision->permitted = arena_take(arena, query->count + 1);
    for (size_t i = 0; i < query->count; i++) {
        decision->permitted[i] =
            access_require(evaluation, query->resource, query->targets[i]) == 0;
        if (!decision->permitted[i] && evaluation->error->retryable)
            return -EAGAIN;
        if (!decision->permitted[i] && decision->denial == NULL)
            decision->denial = arena_copy(arena, evaluation->error, sizeof(*evaluation->error));
    }
    return 0;
}

static int tools_check(struct evaluation *evaluation)
{
    const PbNeeds *needs = evaluation->authz_request->needs;
    int status = 0;

    for (size_t i = 0; status == 0 && i < needs->n_tools; i++)
        status = access_require(evaluation, RESOURCE_TOOL, needs->tools[i]);
    return status;
}

static int profile_check(struct evaluation *evaluation)
{
    return access_require(evaluation, RESOURCE_PROFILE, evaluation->authz_request->needs->profile);
}

/* Looks up the profile. This runs after the role has been checked, so that a caller cannot learn
 * whether a profile exists that it may not use. */
static int profile_find(struct evaluation *evaluation)
{
    const char *name = evaluation->authz_request->needs->profile;
    struct grant_parameters *parameters = &evaluation->grant.parameters;

    evaluation->profile = index_find(&evaluation->policy->profiles, name);
    if (evaluation->profile == NULL)
        return rule_record(evaluation, error_set(evaluation->error, ERROR_PROFILE_UNKNOWN, name),
                           "profiles");
    parameters->environment = *evaluation->profile->environment;
    parameters->guard = evaluation->policy->guard;
    parameters->is_best_effort = evaluation->policy->is_best_effort;
    parameters->profile = evaluation->profile->packed;
    parameters->broker_ports = evaluation->policy->listen_ports;
    text_copy(parameters->profile_name, sizeof(parameters->profile_name), name);
    return 0;
}

static int environment_check(struct evaluation *evaluation)
{
    const struct guard *guard = &evaluation->policy->guard;

    return rule_record(
        evaluation, guard_check(guard, evaluation->profile->environment, evaluation->error),
        guard->requires_kubernetes ? "execution.mode" : "execution.managed_sandbox_only");
}

static int confinement_check(struct evaluation *evaluation)
{
    const struct profile *profile = evaluation->profile;

    bool is_held = evaluation->authz_request->needs->sandbox_limits != NULL;

    if (environment_is_confined(profile->environment) || !(profile->requires_sandbox || is_held))
        return 0;
    return profile_rule_record(evaluation,
                               error_set(evaluation->error,
                                         is_held ? ERROR_HELD_UNCONFINED : ERROR_SANDBOX_REQUIRED,
                                         profile->name),
                               "safety.require_sandbox");
}

/* The job gets gVisor if either its caller or the policy asks for it. */
static int isolation_check(struct evaluation *evaluation)
{
    const struct authz_request *request = evaluation->authz_request;
    bool needs_gvisor =
        request->needs->asks_for_gvisor ||
        policy_requires_gvisor(evaluation->policy, evaluation->profile, request->principal);

    evaluation->grant.parameters.needs_gvisor = needs_gvisor;
    if (!needs_gvisor || environment_is_confined(evaluation->profile->environment))
        return 0;
    return profile_rule_record(
        evaluation,
        error_set(evaluation->error, ERROR_GVISOR_UNUSABLE,
                  "the profile's environment runs jobs unconfined",
                  "Use a profile whose environment has the driver 'sandbox'"),
        "environment");
}

/* Requests a checkpoint if the profile asks for one. Only held sandboxes get checkpoints, because a
 * one-off sandbox leaves nothing to undo. */
static int checkpoint_check(struct evaluation *evaluation)
{
    const struct profile *profile = evaluation->profile;

    evaluation->grant.parameters.needs_checkpoint =
        profile->requires_checkpoints && !evaluation->authz_request->needs->is_read_only;
    if (!profile->requires_checkpoints || environment_is_confined(profile->environment))
        return 0;
    return profile_rule_record(
        evaluation, error_set(evaluation->error, ERROR_CHECKPOINT_REQUIRED, profile->name),
        "safety.require_checkpoints");
}

static int program_require(struct evaluation *evaluation, const char *program)
{
    const struct profile *profile = evaluation->profile;
    const PbNameSet *shells = profile->given->shells;
    bool is_shell_text = text_is_empty(program);

    if (!rights_list_programs(profile->given) || evaluation->authz_request->needs->has_no_program ||
        (is_shell_text ? shells != NULL && shells->n_names > 0
                       : string_list_has(&profile->programs, program)))
        return 0;
    error_set(evaluation->error, ERROR_EXECUTABLE_NOT_ALLOWED, is_shell_text ? TOOL_SHELL : program,
              profile->name,
              profile->programs.count > 0
                  ? string_list_join(&profile->programs, ", ", evaluation->queries->arena)
                  : "-");
    return profile_rule_record(evaluation, -EACCES, is_shell_text ? "shells" : "executables");
}

static int program_check(struct evaluation *evaluation)
{
    return program_require(evaluation, evaluation->authz_request->needs->program);
}

/* Reports whether the caller may raise limits above the profile's. Only the broker's owner may, and
 * only when there is no configuration file. */
static bool caller_sets_own_limits(const struct evaluation *evaluation)
{
    return evaluation->policy->is_built_in && text_equal(evaluation->role, ROLE_OWNER);
}

static int shortcuts_check(struct evaluation *evaluation)
{
    if (!evaluation->authz_request->needs->has_shortcuts || caller_sets_own_limits(evaluation))
        return 0;
    return rule_record(evaluation, error_set(evaluation->error, ERROR_SHORTCUT_DENIED, "shortcuts"),
                       "profiles");
}

/* Adds what a name in the request may mean to the grant. Fails if the profile permits none of its
 * meanings. */
static int image_grant(struct evaluation *evaluation, char *asked, struct string_list meanings,
                       PbImageGrant *granted)
{
    struct arena *arena = evaluation->queries->arena;
    const struct authz_request *authz_request = evaluation->authz_request;
    const char *owner = image_owner_of(authz_request->principal, arena);
    /* The broker's owner makes the shared images, and may make them from any other. */
    struct image_requester requester = {
        owner,
        caller_sets_own_limits(evaluation) ||
            (text_is_empty(owner) && authz_request->needs->n_base_images > 0),
        evaluation->policy->image_registry};
    PbImageChoice *choice = pb_image_choice_new(arena);
    struct string_list candidates = {0};

    for (size_t i = 0; i < meanings.count; i++)
        image_rules_grant(evaluation->profile->given, &requester, meanings.items[i], arena,
                          &candidates);
    choice->asked = asked;
    choice->candidates = candidates.items;
    choice->n_candidates = candidates.count;
    ARENA_APPEND(arena, granted->choices, granted->n_choices, choice);
    if (candidates.count > 0)
        return 0;
    return profile_rule_record(
        evaluation,
        error_set(evaluation->error, ERROR_IMAGE_NOT_ALLOWED, asked, evaluation->profile->name),
        "images");
}

static int image_check(struct evaluation *evaluation)
{
    struct arena *arena = evaluation->queries->arena;
    const PbNeeds *needs = evaluation->authz_request->needs;
    char *own = needs->image;

    if (text_is_empty(own) && needs->n_base_images == 0)
        return 0;

    PbImageGrant *granted = pb_image_grant_new(arena);
    int status = text_is_empty(own)
                     ? 0
                     : image_grant(evaluation, own, (struct string_list){&own, 1}, granted);
    for (size_t i = 0; status == 0 && i < needs->n_base_images; i++)
        status = image_grant(evaluation, needs->base_images[i],
                             image_base_meanings(needs->base_images[i], arena), granted);
    evaluation->grant.parameters.images = message_pack(arena, granted);
    return status;
}

/* A build runs on the caller's own files, so only a profile that permits callers' own images lets
 * them make one. */
static int made_image_check(struct evaluation *evaluation)
{
    const struct authz_request *authz_request = evaluation->authz_request;
    const PbNeeds *needs = authz_request->needs;
    struct quota_parameters *quota = &evaluation->grant.parameters.quota;

    if (text_is_empty(needs->made_image) ||
        text_is_empty(image_owner_of(authz_request->principal, evaluation->queries->arena)))
        return 0;
    if (needs->has_insecure_registry)
        return rule_record(evaluation,
                           error_set(evaluation->error, ERROR_INSECURE_DENIED, "insecure"),
                           ROLE_OWNER);
    quota_limit_images(evaluation->policy, evaluation->role, quota);
    if (evaluation->user_role != NULL)
        quota_limit_images(evaluation->policy, evaluation->user_role, quota);
    if (image_rules_permit_own(evaluation->profile->given))
        return 0;
    return profile_rule_record(evaluation,
                               error_set(evaluation->error, ERROR_OWN_IMAGE_NOT_ALLOWED,
                                         needs->made_image, evaluation->profile->name),
                               "images");
}

/* Works out a job's limits. In a held sandbox, the sandbox's limits are the job's defaults, and the
 * profile's ceilings still apply. */
static int job_limits_grant(struct evaluation *evaluation, const PbLimits *asked,
                            PbLimits *ret_limits)
{
    int status = limits_grant(&evaluation->profile->limits, asked,
                              caller_sets_own_limits(evaluation), ret_limits, evaluation->error);

    if (status < 0 || evaluation->authz_request->needs->sandbox_limits == NULL)
        return profile_rule_record(evaluation, status, "resources");
    return rule_record(evaluation,
                       limits_grant_within(&evaluation->grant.parameters.sandbox_limits, asked,
                                           ret_limits, evaluation->error),
                       "sandbox");
}

static int limits_check(struct evaluation *evaluation)
{
    const PbNeeds *needs = evaluation->authz_request->needs;
    struct grant_parameters *parameters = &evaluation->grant.parameters;

    if (needs->sandbox_limits != NULL &&
        limits_grant(&evaluation->profile->limits, needs->sandbox_limits,
                     caller_sets_own_limits(evaluation), &parameters->sandbox_limits,
                     evaluation->error) < 0)
        return profile_rule_record(evaluation, -EACCES, "resources");

    int status = job_limits_grant(evaluation, needs->limits, &parameters->limits);
    if (status == 0 && needs->compile_limits != NULL)
        status = job_limits_grant(evaluation, needs->compile_limits, &parameters->compile_limits);

    if (needs->compile_limits != NULL && needs->compile_limits->wall_ms == 0)
        parameters->compile_limits.wall_ms =
            MIN(parameters->compile_limits.wall_ms, COMPILE_USUAL_MS);
    if (needs->sandbox_limits != NULL && needs->is_background &&
        (needs->limits == NULL || needs->limits->wall_ms == 0))
        parameters->limits.wall_ms = 0;
    return status;
}

static int judge_grant(struct evaluation *evaluation, const PbJudgeNeeds *judge,
                       PbLimits *ret_limits)
{
    PbLimits *compile_limits = &evaluation->grant.parameters.judge_compile_limits;

    if (judge == NULL)
        return 0;
    if (program_require(evaluation, judge->program) < 0 ||
        job_limits_grant(evaluation, judge->limits, ret_limits) < 0 ||
        job_limits_grant(evaluation, NULL, compile_limits) < 0)
        return -EACCES;
    if (judge->limits == NULL || judge->limits->wall_ms == 0)
        ret_limits->wall_ms = MIN(ret_limits->wall_ms, JUDGE_USUAL_MS);
    compile_limits->wall_ms = MIN(compile_limits->wall_ms, COMPILE_USUAL_MS);
    return 0;
}

/* Holds a checker, an interactor and hidden tests to the profile's programs and limits. */
static int judges_check(struct evaluation *evaluation)
{
    const PbNeeds *needs = evaluation->authz_request->needs;
    struct grant_parameters *parameters = &evaluation->grant.parameters;

    if (judge_grant(evaluation, needs->checker, &parameters->checker_limits) < 0)
        return -EACCES;
    return judge_grant(evaluation, needs->interactor, &parameters->interactor_limits);
}

static int quota_check(struct evaluation *evaluation)
{
    const struct authz_request *authz_request = evaluation->authz_request;
    const char *roles[] = {evaluation->role, evaluation->user_role};
    struct quota_usage usage = {0};

    if (authz_request->measure != NULL)
        usage = authz_request->measure(authz_request->context);
    usage.starts_program = !authz_request->needs->has_no_program;
    for (size_t i = 0; i < COUNT_OF(roles) && roles[i] != NULL; i++)
        if (quota_check_role(evaluation->policy, roles[i], &usage,
                             &evaluation->grant.parameters.quota, evaluation->error) < 0)
            return rule_record(evaluation, -EAGAIN,
                               arena_format(evaluation->queries->arena,
                                            "authorization.roles.%s.quota.%s", roles[i],
                                            evaluation->error->target));
    return 0;
}

static int approval_check(struct evaluation *evaluation)
{
    const struct profile *profile = evaluation->profile;

    evaluation->grant.parameters.needs_approval =
        profile->requires_approval && !evaluation->authz_request->needs->is_read_only;
    if (!evaluation->grant.parameters.needs_approval ||
        !evaluation->authz_request->needs->has_streamed_input)
        return 0;
    return profile_rule_record(
        evaluation, error_set(evaluation->error, ERROR_APPROVAL_INPUT_OPEN, profile->name),
        "safety.require_approval");
}

/* These are the checks, in order. tests/mutate_gate.py empties each function whose name ends in
 * _check, and verifies that a test then fails. */
static const struct stage {
    int (*perform)(struct evaluation *evaluation);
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
    {isolation_check, .is_for_jobs = true},
    {checkpoint_check, .is_for_jobs = true},
    {program_check, .is_for_jobs = true},
    {shortcuts_check, .is_for_jobs = true},
    {made_image_check, .is_for_jobs = true},
    {image_check, .is_for_jobs = true},
    {limits_check, .is_for_jobs = true},
    {judges_check, .is_for_jobs = true},
    {quota_check, .is_for_jobs = true},
    {approval_check, .is_for_jobs = true},
};

int gate_decide(const struct policy *policy, const struct token_table *tokens,
                const struct authz_request *authz_request, struct query_batch *queries,
                struct decision *decision, struct error *error)
{
    const PbPrincipal *principal = authz_request->principal;
    struct evaluation evaluation = {
        policy,
        tokens,
        authz_request,
        queries,
        decision,
        error,
        .role = text_is_empty(principal->role) ? policy->config->authorization->default_role
                                               : principal->role,
        .user_role = principal->on_behalf_of != NULL ? delegation_role(policy, principal) : NULL,
        .grant.permission = authz_request->permission,
    };
    int status = 0;

    assert(authz_request->permission != 0);
    queries->cursor = 0;
    *decision = (struct decision){
        .rule = "identity",
        .user_role = arena_string(queries->arena, text_or_empty(evaluation.user_role)),
    };
    for (size_t i = 0; status == 0 && i < COUNT_OF(stages); i++)
        if (!stages[i].is_for_jobs || authz_request->permission == PERMISSION_JOB_START)
            status = stages[i].perform(&evaluation);

    if (queries->open_count > 0)
        return -EINPROGRESS;
    if (status == 0 && decision->has_failed_open)
        decision->rule = "authorization.fail_closed";
    if (decision->rule == NULL)
        decision->rule = provider_query_describe(&evaluation.latest, queries->arena);
    if (status == 0)
        decision->grant = grant_copy(&evaluation.grant, queries->arena);
    return status == 0 ? 0 : -EACCES;
}
