/* rule_names.h: Refuses the names in a role's rules that can match nothing. A misspelt name in a
 * deny list would deny nothing. */
#pragma once
#include "authz/policy/policy.h"

/* Call it once the policy has its profiles. */
int rule_names_validate(const struct policy *policy, const char *role_name, const PbRole *role,
                        struct error *error);
