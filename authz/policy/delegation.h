/* delegation.h: Checks and names the calls that a service makes on behalf of a person. */
#pragma once

#include "authz/policy/policy.h"

/* Checks the lengths and counts in an OnBehalfOf message. */
int delegation_validate(const PbOnBehalfOf *person, struct error *error);

/* Returns the first binding that matches a delegated principal, or NULL if none does. */
const PbBinding *delegation_binding(const struct policy *policy, const PbPrincipal *principal);

/* Returns the role of the matching binding, or else the default role, which may be empty. */
const char *delegation_role(const struct policy *policy, const PbPrincipal *principal);

/* Returns the owner name for a principal's jobs, sandbox keys, quotas and share of the queue. It is
 * the principal's name, or "SERVICE/USER" for a delegated call. A service's name has no slash, so
 * different pairs never get the same name. */
const char *owner_of(const PbPrincipal *principal, struct arena *arena);

/* Reports whether two principals may be the same person. It compares their users if both are
 * delegated, and their names otherwise. */
bool principals_coincide(const PbPrincipal *left, const PbPrincipal *right);

/* This is the maximum length of a user, a channel, or an attribute's key or value. */
#define DELEGATION_TEXT_BYTES_MAX 256

/* Compares attribute values exactly, except that spellings of a boolean such as "yes", "True" and
 * "1" are equal. */
bool attribute_values_match(const char *left, const char *right);

/* Reports whether a binding matches a principal, which must be a delegated one. */
bool binding_matches(const PbBinding *binding, const PbPrincipal *principal);
