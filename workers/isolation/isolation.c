#include "workers/isolation/isolation.h"

int isolation_check_limits(const struct isolation *isolation, const PbLimits *limits,
                           struct error *error)
{
    if (limits == NULL || isolation->features.shares_cpus ||
        limits->cpus == (double)(uint32_t)limits->cpus)
        return 0;
    return error_set(error, ERROR_CPUS_UNENFORCEABLE, "cpus");
}
