/* backend.h: The gVisor back end, in which each sandbox has a kernel of its own.
 *
 * runsc runs inside what would otherwise be a Linux sandbox's root. So this back end is opened on
 * top of the Linux one, which is the `base` in its settings, and shares its launchers. Opening it
 * starts nothing, and only checks that the host has what it needs. */
#pragma once
#include "workers/isolation/isolation.h"

extern const struct isolation_backend gvisor_backend;
