/* hidden_files.h: Names the files of the two runs of a job with hidden tests. A back end that
 * recognizes them can load the runners ahead of the job. */
#pragma once

#define HIDDEN_SOLUTION_MODULE "solution"
#define HIDDEN_SOLUTION_FILE HIDDEN_SOLUTION_MODULE ".py"
#define HIDDEN_TESTS_FILE "tests.py"

/* The names of our own modules start with this. */
#define HIDDEN_MODULE_PREFIX "sandgate_"
#define HIDDEN_SOLUTION_RUNNER HIDDEN_MODULE_PREFIX "serve_solution"
#define HIDDEN_TESTS_RUNNER HIDDEN_MODULE_PREFIX "run_tests"

/* This is the whole code of such a run. */
#define HIDDEN_START(runner) \
    "import sys\nsys.dont_write_bytecode = True\nimport " runner "\n" runner ".main()\n"
