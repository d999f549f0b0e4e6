/* advice.h: Warns where a valid policy contradicts itself, or probably does not say what was
 * meant. */
#pragma once

#include "authz/policy/policy.h"
#include "proto/options/options.h"

/* Each warning starts with the key that it is about. They live in the arena. */
struct string_list advice_for(const struct policy *policy, struct arena *arena);
