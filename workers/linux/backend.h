/* backend.h: Declares the two isolation back ends that run jobs on the host's own kernel, through
 * the launcher program. */
#pragma once
#include "workers/isolation/isolation.h"

/* Confines each job with namespaces, seccomp, Landlock and cgroups. */
extern const struct isolation_backend linux_sandbox_backend;

/* Gives each job a temporary folder and its limits, and does not confine it. */
extern const struct isolation_backend unconfined_backend;

/* These are for the gVisor back end. The first starts a run in the Linux sandbox back end, never
 * from a warm interpreter. The second changes that back end's features to what gVisor leaves. */
int linux_sandbox_start_cold(struct isolation *isolation, struct run *run);
void linux_features_under_gvisor(struct isolation_features *features);
