#include "workers/vetting.h"

#include "workers/lanes.h"

int vetting_check(const struct worker *worker, const PbAssignment *assignment, struct error *error)
{
    struct environment declared;
    struct guard guard;

    if (environment_from_message(assignment->environment, assignment->environment_name,
                                 "environment", &declared, error) < 0 ||
        guard_from_message(assignment->execution, &guard, error) < 0 ||
        guard_check_worker(&guard, &declared, &worker->nature, error) < 0)
        return -EACCES;
    if (!assignment->best_effort && lanes_host(worker->lanes)->abilities.cgroup_version == 0)
        return error_set(error, ERROR_LIMITS_UNENFORCEABLE, "enforcement");
    return 0;
}
