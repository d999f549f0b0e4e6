/* presets.h: Defines the resource presets, and checks that a request only lowers their limits. */
#pragma once
#include "proto/error.h"

/* Computes a profile's limits from its `resources` section, which may be NULL. `path` names the
 * section in errors. */
int limits_from_resources(const PbResources *resources, const char *path, PbLimits *ret_limits,
                          struct error *error);

/* Computes the limits that a job runs under. `asked` may be NULL. If `may_raise` is true, the job
 * may exceed the profile's limits, up to the most that Sandgate can enforce. */
int limits_grant(const PbLimits *profile, const PbLimits *asked, bool may_raise,
                 PbLimits *ret_limits, struct error *error);

/* Computes the limits of a job in a held sandbox. The sandbox's memory, tasks, cpus and disk are
 * ceilings even for the broker's owner, because all its jobs share them. Its other limits are only
 * defaults. */
int limits_grant_within(const PbLimits *sandbox, const PbLimits *asked, PbLimits *ret_limits,
                        struct error *error);
