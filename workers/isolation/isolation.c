#include "workers/isolation/isolation.h"

int isolation_check_limits(const struct isolation *isolation, const PbLimits *limits,
                           struct error *error)
{
    if (limits == NULL || isolation->features.shares_cpus ||
        limits->cpus == (double)(uint32_t)limits->cpus)
        return 0;
    return error_set(error, ERROR_CPUS_UNENFORCEABLE, "cpus");
}

int isolation_check_held_limits(const struct isolation *isolation, const PbLimits *limits,
                                const PbLimits *sandbox_limits, struct error *error)
{
    if (isolation->features.limits_held_cpus || sandbox_limits == NULL || limits->cpus == 0 ||
        limits->cpus == sandbox_limits->cpus)
        return isolation_check_limits(isolation, sandbox_limits, error);
    return error_set(error, ERROR_INVALID_VALUE, "cpus",
                     "cannot be set for one job in a held sandbox with this isolation",
                     "Set it when you acquire the sandbox");
}
