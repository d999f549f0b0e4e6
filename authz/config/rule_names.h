/* rule_names.h: Refuses names in a role's rules that can never match anything. Without this check,
 * a misspelt name in a deny list would deny nothing. */
#pragma once
#include "authz/policy/policy.h"

/* Checks the names in a role's rules. Call this after the policy's profiles have been loaded. */
int rule_names_validate(const struct policy *policy, const char *role_name, const PbRole *role,
                        struct error *error);
