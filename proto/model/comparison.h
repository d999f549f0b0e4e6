/* comparison.h: Compares a program's output with the output that a test case expects. */
#pragma once
#include "base/memory.h"
#include "proto/message.h"
#include "proto/schema.h"

/* These are the values of Job.compare. An empty value means the first. */
#define COMPARE_LINES "lines"
#define COMPARE_TOKENS "tokens"
#define COMPARE_EXACT "exact"

#define EXPECTED_BYTES_MAX (64 * MIB)

/* Compares in the way that the job asks for. Returns NULL if the output passes, and otherwise a
 * sentence that shows the first difference. */
char *comparison_find_difference(const PbJob *job, Bytes actual, Bytes expected,
                                 struct arena *arena);
