/* verdict.h: from how a job ended to its Result. */
#pragma once
#include "proto/result.h"
#include "workers/launcher/protocol.h"

PbResult *verdict_judge(struct arena *arena, const struct report *ended,
                        const struct abilities *abilities);
