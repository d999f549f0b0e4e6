#include <assert.h>

#include "authz/grant_private.h"
#include "authz/rights.h"

const struct grant *grant_copy(const struct grant *grant, struct arena *arena)
{
    struct grant *copy = arena_copy(arena, grant, sizeof(*grant));

    copy->terms.profile = bytes_copy(arena, grant->terms.profile);
    return copy;
}

bool grant_covers_any_job(const struct grant *grant)
{
    return grant->covers_any_job;
}

const struct terms *grant_terms(const struct grant *grant)
{
    assert(grant->permission == PERMISSION_JOB_START);
    return &grant->terms;
}

PbFooting *grant_footing(const struct grant *grant, struct arena *arena)
{
    const struct terms *terms = grant_terms(grant);
    PbFooting *footing = pb_footing_new(arena);

    footing->profile = bytes_copy(arena, terms->profile);
    footing->environment_name = arena_string(arena, terms->environment.name);
    footing->environment = environment_to_message(&terms->environment, arena);
    return footing;
}

int grant_check_narrowing(const struct grant *later, const PbFooting *earlier, struct error *error)
{
    const struct terms *now = grant_terms(later);
    struct environment then;

    if (environment_from_message(earlier->environment, earlier->environment_name, "environment",
                                 &then, error) < 0 ||
        guard_check(&now->guard, &then, error) < 0)
        return -EACCES;
    if ((environment_is_confined(&now->environment) && !environment_is_confined(&then)) ||
        !rights_cover(now->profile, earlier->profile))
        return error_set(error, ERROR_PROFILE_NARROWED, now->profile_name);
    return 0;
}

PbAssignment *grant_assign(const struct grant *grant, Bytes job, struct arena *arena)
{
    struct terms *terms = (struct terms *)grant_terms(grant_copy(grant, arena));
    PbAssignment *assignment = pb_assignment_new(arena);

    assignment->job = job;
    assignment->limits = &terms->limits;
    assignment->compile_limits =
        terms->compile_limits.memory_mib != 0 ? &terms->compile_limits : NULL;
    assignment->best_effort = terms->is_best_effort;
    assignment->environment_name = terms->environment.name;
    assignment->environment = environment_to_message(&terms->environment, arena);
    assignment->execution = guard_to_message(&terms->guard, arena);
    assignment->profile = terms->profile;
    assignment->profile_name = terms->profile_name;
    assignment->image = terms->image;
    assignment->broker_ports = &terms->broker_ports;
    return assignment;
}
