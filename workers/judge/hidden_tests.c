#include "workers/judge/hidden_tests.h"

#include "proto/model/job.h"
#include "workers/isolation/hidden_files.h"

/* The build embeds the files of python/ here. */
extern const char sandgate_values[];
extern const char sandgate_link[];
extern const char sandgate_guard[];
extern const char sandgate_discovery[];
extern const char sandgate_serve_solution[];
extern const char sandgate_run_tests[];

static void job_wrap(PbJob *job, char *start, char *own_name, struct arena *arena)
{
    job_add_file(job, own_name, job_code(job), arena);
    job_add_file(job, "sandgate_values.py", bytes_of_text(sandgate_values), arena);
    job_add_file(job, "sandgate_link.py", bytes_of_text(sandgate_link), arena);
    job->code = start;
    job->code_bytes = bytes_of(NULL, 0);
}

void hidden_tests_wrap_solution(PbJob *job, struct arena *arena)
{
    job_wrap(job, HIDDEN_START(HIDDEN_SOLUTION_RUNNER), HIDDEN_SOLUTION_FILE, arena);
    job_add_file(job, HIDDEN_SOLUTION_RUNNER ".py", bytes_of_text(sandgate_serve_solution), arena);
}

void hidden_tests_wrap_tests(PbJob *job, struct arena *arena)
{
    job_wrap(job, HIDDEN_START(HIDDEN_TESTS_RUNNER), HIDDEN_TESTS_FILE, arena);
    job_add_file(job, HIDDEN_TESTS_RUNNER ".py", bytes_of_text(sandgate_run_tests), arena);
    job_add_file(job, "sandgate_guard.py", bytes_of_text(sandgate_guard), arena);
    job_add_file(job, "sandgate_discovery.py", bytes_of_text(sandgate_discovery), arena);
}
