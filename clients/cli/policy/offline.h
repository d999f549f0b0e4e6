/* offline.h: Holds what is shared by the commands that read the configuration themselves. They need
 * no broker. */
#pragma once

#include "authz/policy/policy.h"
#include "clients/command/command.h"

int offline_policy_load(struct invocation *invocation, struct policy **ret_policy);
