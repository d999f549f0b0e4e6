/* forks.h: Works out what a fork inherits from its source. */
#pragma once
#include "base/arena.h"
#include "proto/schema.h"

/* Fills a new record, which then points into the source's. `given` may be NULL. It does not set the
 * lifetime that `given` asks for. */
void fork_inherit(PbSandboxRecord *record, const PbSandboxRecord *source,
                  const PbForkSettings *given, struct arena *arena);

/* Puts the variables and the network of `given` in a job, in place of its own. */
void fork_settings_copy(PbJob *job, const PbForkSettings *given);
