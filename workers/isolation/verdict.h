/* verdict.h: Turns the report of how a run ended into a Result, with its verdict. */
#pragma once
#include "workers/isolation/run.h"

/* These are the exit codes that a shell uses for a program that it cannot start. */
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

PbResult *verdict_judge(struct arena *arena, const struct run_report *ended,
                        const PbEnforced *enforced);
