/* presets.h: Defines the resource presets, and checks that a request only tightens them. */
#pragma once
#include "proto/error.h"

/* A profile's limits from its `resources`, which may be NULL. `path` is for errors. */
int limits_from_resources(const PbResources *resources, const char *path, PbLimits *ret_limits,
                          struct error *error);

/* What a job runs under. `asked` may be NULL. With `may_raise`, only what Sandgate itself can do is
 * a ceiling. */
int limits_grant(const PbLimits *profile, const PbLimits *asked, bool may_raise,
                 PbLimits *ret_limits, struct error *error);

/* The same for a job in a held sandbox. The sandbox's memory, tasks, cpus and disk are ceilings,
 * even for the owner, because all its jobs share them. Its other limits are only defaults. */
int limits_grant_within(const PbLimits *sandbox, const PbLimits *asked, PbLimits *ret_limits,
                        struct error *error);
