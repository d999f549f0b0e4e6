/* bindings.h: Refuses role bindings that can never match a user. The users that such a binding was
 * meant for would silently get the role of a later binding. */
#pragma once
#include "proto/error.h"

int bindings_validate(const PbAuthorization *given, struct arena *arena, struct error *error);
