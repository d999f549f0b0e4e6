/* load.h: Reads the configuration, checks it, and makes a policy from it. */
#pragma once
#include "authz/policy/policy.h"

/* Reads a configuration file with the sandgate.local.yaml beside it, or gives the built-in policy
 * if `path` is NULL. */
int policy_load(const char *path, struct policy **ret_policy, struct error *error);

/* The same from text, which errors call `name`. */
int policy_parse(const char *name, const char *text, struct policy **ret_policy,
                 struct error *error);
