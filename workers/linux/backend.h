/* backend.h: Declares the two isolation back ends that run jobs on the host's own kernel, through
 * the launcher program. */
#pragma once
#include "workers/isolation/isolation.h"

/* Confines each job with namespaces, seccomp, Landlock and cgroups. */
extern const struct isolation_backend linux_sandbox_backend;

/* Gives each job a temporary folder and its limits, and does not confine it. */
extern const struct isolation_backend unconfined_backend;
