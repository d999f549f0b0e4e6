/* problem.h: Reads a benchmark's problem, in HumanEval's form or in MBPP's, and makes its hidden
 * tests. */
#pragma once
#include "proto/codec/json.h"

struct problem {
    const char *task_id;
    const char *prompt; /* A completion continues this. It is empty if one is a whole program. */
    const char *test_code;
    const char *reference; /* The benchmark's own solution. */
    size_t key_count;
    size_t sample_count;
};

/* The problem is in the arena. */
int problem_read(const json_t *record, struct arena *arena, struct problem **ret_problem,
                 struct error *error);
