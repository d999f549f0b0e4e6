/* comparison.h: Compares a program's output with what a test case expects. */
#pragma once

#include "base/memory.h"
#include "proto/schema.h"

#define COMPARE_LINES "lines"
#define COMPARE_TOKENS "tokens"
#define COMPARE_EXACT "exact"

#define EXPECTED_BYTES_MAX (64 * MIB)

/* Reports whether the output matches. `way` is one of the comparisons above, or empty for the
 * first. */
bool comparison_passes(const char *way, double tolerance, Bytes actual, Bytes expected);
