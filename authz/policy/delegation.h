/* delegation.h: Checks and names the calls that a service makes on behalf of a person. */
#pragma once

#include "authz/policy/policy.h"

/* Holds it to its bounds. */
int delegation_validate(const PbOnBehalfOf *person, struct error *error);

/* The first binding that matches a delegated principal; NULL if none does. */
const PbBinding *delegation_binding(const struct policy *policy, const PbPrincipal *principal);

/* That binding's role, else the default role, which may be empty. */
const char *delegation_role(const struct policy *policy, const PbPrincipal *principal);

/* The name that a principal's jobs, keys, quotas and share of the queue go by: its own, or
 * "SERVICE/USER". A service's name has no slash, so no two pairs share one. */
const char *owner_of(const PbPrincipal *principal, struct arena *arena);

/* Whether they may be one person: as users where both are delegated, and else by name. */
bool principals_coincide(const PbPrincipal *left, const PbPrincipal *right);

/* The longest user, channel, or attribute's key or value. */
#define DELEGATION_TEXT_BYTES_MAX 256

/* Values match exactly, except that "yes", "True", "1" and the like are one value. */
bool attribute_values_match(const char *left, const char *right);

/* The principal must be calling for someone else. */
bool binding_matches(const PbBinding *binding, const PbPrincipal *principal);
