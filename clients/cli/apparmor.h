/* apparmor.h: Installs the AppArmor profile that lets the launcher use user namespaces on Ubuntu
 * 24.04. */
#pragma once
#include "base/arena.h"
#include "proto/error.h"

/* Installs and loads the profile for the launcher beside this program, if this host needs it. */
int apparmor_permit_launcher(struct arena *arena, struct error *error);
