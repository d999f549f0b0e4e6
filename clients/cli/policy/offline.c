#include "clients/cli/policy/offline.h"

#include "authz/config/load.h"
#include "base/log.h"

int offline_policy_load(struct invocation *invocation, struct policy **ret_policy)
{
    const char *path = locations_config(&invocation->locations, invocation->arena);

    if (path == NULL)
        log_line("There is no configuration file, so this is about the built-in policy.");
    return policy_load(path, ret_policy, &invocation->error);
}
