/* verdict.h: Turns the launcher's report of how a job ended into a Result. */
#pragma once
#include "proto/result.h"
#include "workers/launcher/protocol.h"

PbResult *verdict_judge(struct arena *arena, const struct report *ended,
                        const struct host_features *features);
