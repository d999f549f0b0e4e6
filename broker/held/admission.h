/* admission.h: Finds or creates the held sandbox that a new job names. Acquire and a first use
 * create a sandbox with this same code, after the same gate. */
#pragma once
#include "broker/held/sandbox.h"

struct sandbox_request {
    struct arena *arena;
    PbPrincipal *principal;
    const char *key; /* For Fork, this is the source, and the job names the new sandbox. */
    enum operation operation;
    PbJob *job;
    const PbAcquireRequest *acquire;     /* NULL for any other call. */
    const PbForkSettings *fork_settings; /* NULL unless it is a Fork that has them. */
};

/* Call this before the gate. It gives the job the profile, image and other settings that its
 * sandbox was created with, and works out what the gate must permit. `remote_settings` are the
 * sandbox's settings if another broker has it, and otherwise NULL. */
int sandbox_apply_settings(const struct sandbox_table *table, const struct sandbox_request *request,
                           const PbJob *remote_settings, const PbNeeds **ret_needs,
                           struct error *error);

/* Call this after the gate. It finds or creates the sandbox, checks that there is room for it to
 * run, and names it in the job's metadata. */
int sandbox_admit(struct sandbox_table *table, const struct sandbox_request *request,
                  const struct grant *grant, PbJobMetadata *metadata, struct error *error);
