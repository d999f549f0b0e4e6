/* load.h: Reads the configuration, checks it, and makes a policy from it. */
#pragma once
#include "authz/policy/policy.h"

/* Reads a configuration file, together with any sandgate.local.yaml in the same folder. If `path`
 * is NULL, it returns the built-in policy. */
int policy_load(const char *path, struct policy **ret_policy, struct error *error);

/* Reads a configuration from a string. Error messages use `name` as the file's name. */
int policy_parse(const char *name, const char *text, struct policy **ret_policy,
                 struct error *error);
