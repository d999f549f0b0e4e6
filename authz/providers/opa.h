/* opa.h: This provider asks Open Policy Agent's data API, once for each query.
 *
 * OPA's decision must be a boolean, or an object with a boolean "allow" and an optional "reason".
 * Any other answer, including an undefined decision, counts as a provider failure and not as a
 * denial. */
#pragma once

#include "authz/providers/provider.h"

extern const struct provider opa_provider;
