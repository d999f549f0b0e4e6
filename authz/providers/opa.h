/* opa.h: This provider asks Open Policy Agent's data API, once for each query.
 *
 * The decision's value must be a boolean, or an object with a boolean "allow" and perhaps a
 * "reason". Anything else, an undefined decision included, is a failure and not a denial. */
#pragma once

#include "authz/providers/provider.h"

extern const struct provider opa_provider;
