/* outcome.h: Describes to a model how a job ended. */
#pragma once
#include "proto/schema.h"

/* Whatever the job's own output does not say. The last line is in square brackets. */
char *mcp_outcome_describe(const PbResult *result, struct arena *arena);
