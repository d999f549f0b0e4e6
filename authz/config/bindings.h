/* bindings.h: Refuses bindings that can match nobody. Their users would take a later binding's
 * role. */
#pragma once
#include "proto/error.h"

int bindings_validate(const PbAuthorization *given, struct arena *arena, struct error *error);
