/* forks.h: Works out what a fork inherits from its source. */
#pragma once
#include "base/arena.h"
#include "proto/schema.h"

/* Fills a new record, which then points into the source's. `given` may be NULL. It does not set the
 * lifetime that `given` asks for. */
void fork_inherit(PbSandboxRecord *record, const PbSandboxRecord *source,
                  const PbForkSettings *given, struct arena *arena);
