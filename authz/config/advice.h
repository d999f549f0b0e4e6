/* advice.h: Warns where a valid policy contradicts itself, or probably does not say what was
 * meant. */
#pragma once

#include "authz/policy/policy.h"
#include "proto/options/options.h"

/* Returns the warnings, allocated in the arena. Each starts with the configuration key that it is
 * about. */
struct string_list advice_for(const struct policy *policy, struct arena *arena);
