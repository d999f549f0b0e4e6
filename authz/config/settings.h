/* settings.h: Interprets the values in the configuration. Its shape was checked against the
 * schema. */
#pragma once
#include "authz/policy/policy.h"

/* Checks every setting and fills the policy. An error's target is the offending key's path. */
int settings_apply(PbConfig *config, struct policy *policy, struct error *error);

/* Sections that have files of their own. Profiles come after environments. */
int authorization_apply(PbConfig *config, struct policy *policy, struct error *error);
int environments_apply(PbConfig *config, struct policy *policy, struct error *error);
int listeners_apply(PbConfig *config, struct policy *policy, struct error *error);
int profiles_apply(PbConfig *config, struct policy *policy, struct error *error);
