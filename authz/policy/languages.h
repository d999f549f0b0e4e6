/* languages.h: Builds a policy's list of languages from the built-in ones and the configuration's
 * changes. */
#pragma once

#include "authz/policy/policy.h"

int languages_apply(const PbConfig *config, struct policy *policy, struct error *error);

/* Finds a language by its name or an alias, ignoring case. Returns NULL if there is none. */
const PbLanguage *languages_find(const struct policy *policy, const char *name);

/* Sets the error language.unknown, and returns a negative errno. */
int languages_refuse(const struct policy *policy, const char *name, struct error *error);
