/* verdict.h: Turns the report of how a run ended into a Result, with its verdict. */
#pragma once
#include "workers/isolation/run.h"

PbResult *verdict_judge(struct arena *arena, const struct run_report *ended,
                        const PbEnforced *enforced);
