/* command.h: Makes a job's command, which is the part of its request that is kept after it has
 * finished. It says what the job ran, and holds none of the job's data. */
#pragma once
#include "proto/message.h"
#include "proto/schema.h"

/* Returns a packed Job, as JobStatus.command describes it. Returns no bytes if that would not fit
 * in one answer. */
Bytes command_pack(const PbJob *job, const PbLimits *granted, struct arena *arena);
