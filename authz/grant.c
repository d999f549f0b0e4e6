#include "authz/grant.h"

#include <assert.h>

#include "authz/grant_private.h"
#include "authz/policy/rights.h"

const struct grant *grant_copy(const struct grant *grant, struct arena *arena)
{
    struct grant *copy = arena_copy(arena, grant, sizeof(*grant));

    copy->parameters.profile = bytes_copy(arena, grant->parameters.profile);
    copy->parameters.images = bytes_copy(arena, grant->parameters.images);
    return copy;
}

bool grant_covers_any_job(const struct grant *grant)
{
    return grant->covers_any_job;
}

const struct grant_parameters *grant_parameters(const struct grant *grant)
{
    assert(grant->permission == PERMISSION_JOB_START);
    return &grant->parameters;
}

PbGrantSnapshot *grant_snapshot(const struct grant *grant, struct arena *arena)
{
    const struct grant_parameters *parameters = grant_parameters(grant);
    PbGrantSnapshot *snapshot = pb_grant_snapshot_new(arena);

    snapshot->profile = bytes_copy(arena, parameters->profile);
    snapshot->environment_name = arena_string(arena, parameters->environment.name);
    snapshot->environment = environment_to_message(&parameters->environment, arena);
    snapshot->needs_gvisor = parameters->needs_gvisor;
    return snapshot;
}

PbImageGrant *grant_images(const struct grant *grant, struct arena *arena)
{
    return memory_require(message_unpack(arena, PB_IMAGE_GRANT, grant_parameters(grant)->images));
}

int grant_check_narrowing(const struct grant *later, const PbGrantSnapshot *earlier,
                          struct error *error)
{
    const struct grant_parameters *now = grant_parameters(later);
    struct environment then;

    if (environment_from_message(earlier->environment, earlier->environment_name, "environment",
                                 &then, error) < 0 ||
        guard_check(&now->guard, &then, error) < 0)
        return -EACCES;
    if ((environment_is_confined(&now->environment) && !environment_is_confined(&then)) ||
        (now->needs_gvisor && !earlier->needs_gvisor) ||
        !rights_cover(now->profile, earlier->profile))
        return error_set(error, ERROR_PROFILE_NARROWED, now->profile_name);
    return 0;
}

static PbJudgeAssignment *judge_assign(PbLimits *limits, PbLimits *compile_limits,
                                       struct arena *arena)
{
    if (limits->memory_mib == 0)
        return NULL;

    PbJudgeAssignment *assignment = pb_judge_assignment_new(arena);
    assignment->limits = limits;
    assignment->compile_limits = compile_limits;
    return assignment;
}

PbAssignment *grant_assign(const struct grant *grant, Bytes job, struct arena *arena)
{
    struct grant_parameters *parameters =
        (struct grant_parameters *)grant_parameters(grant_copy(grant, arena));
    PbAssignment *assignment = pb_assignment_new(arena);

    assignment->job = job;
    assignment->limits = &parameters->limits;
    assignment->compile_limits =
        parameters->compile_limits.memory_mib != 0 ? &parameters->compile_limits : NULL;
    assignment->checker =
        judge_assign(&parameters->checker_limits, &parameters->judge_compile_limits, arena);
    assignment->interactor =
        judge_assign(&parameters->interactor_limits, &parameters->judge_compile_limits, arena);
    assignment->best_effort = parameters->is_best_effort;
    assignment->needs_gvisor = parameters->needs_gvisor;
    assignment->environment_name = parameters->environment.name;
    assignment->environment = environment_to_message(&parameters->environment, arena);
    assignment->execution = guard_to_message(&parameters->guard, arena);
    assignment->profile = parameters->profile;
    assignment->profile_name = parameters->profile_name;
    assignment->broker_ports = &parameters->broker_ports;
    return assignment;
}
