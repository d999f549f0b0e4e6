/* apparmor.h: the profile without which Ubuntu 24.04 keeps user namespaces from the launcher. */
#pragma once
#include "base/arena.h"
#include "proto/error.h"

/* Installs and loads it for the launcher beside this program, if this host needs that. */
int apparmor_permit_launcher(struct arena *arena, struct error *error);
