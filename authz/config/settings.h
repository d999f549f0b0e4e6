/* settings.h: Interprets the values in the configuration, after its structure has been checked
 * against the schema. */
#pragma once
#include "authz/policy/policy.h"

/* Checks every setting and fills in the policy. On failure, the error's target is the path of the
 * offending key. */
int settings_apply(PbConfig *config, struct policy *policy, struct error *error);

/* These functions apply the sections that have source files of their own. Apply environments before
 * profiles. */
int authorization_apply(PbConfig *config, struct policy *policy, struct error *error);
int environments_apply(PbConfig *config, struct policy *policy, struct error *error);
int listeners_apply(PbConfig *config, struct policy *policy, struct error *error);
int profiles_apply(PbConfig *config, struct policy *policy, struct error *error);
