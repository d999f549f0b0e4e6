/* hidden_tests.h: Turns a job with `test_code` into two Python programs that call each other. Their
 * code is in python/. */
#pragma once
#include "proto/schema.h"

/* Makes the job load its code as a module, and serve the tests' calls. */
void hidden_tests_wrap_solution(PbJob *job, bool is_on_image, struct arena *arena);

/* Makes the job run its code as the tests. */
void hidden_tests_wrap_tests(PbJob *job, bool is_on_image, struct arena *arena);
