/* outcome.h: Describes to a model how a job ended. */
#pragma once
#include "proto/schema.h"

/* Describes how a job ended, where its own output does not show that. The last line is in square
 * brackets. */
char *mcp_outcome_describe(const PbResult *result, struct arena *arena);
