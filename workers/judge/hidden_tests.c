#include "workers/judge/hidden_tests.h"

#include "proto/model/job.h"

/* The build embeds the files of python/ here. */
extern const char sandgate_values[];
extern const char sandgate_link[];
extern const char sandgate_guard[];
extern const char sandgate_discovery[];
extern const char serve_solution[];
extern const char run_tests[];

static void job_wrap(PbJob *job, const char *runner, char *own_name, struct arena *arena)
{
    job_add_file(job, own_name, job_code(job), arena);
    job_add_file(job, "sandgate_values.py", bytes_of_text(sandgate_values), arena);
    job_add_file(job, "sandgate_link.py", bytes_of_text(sandgate_link), arena);
    job->code = (char *)runner;
    job->code_bytes = bytes_of(NULL, 0);
}

void hidden_tests_wrap_solution(PbJob *job, struct arena *arena)
{
    job_wrap(job, serve_solution, "solution.py", arena);
}

void hidden_tests_wrap_tests(PbJob *job, struct arena *arena)
{
    job_wrap(job, run_tests, "tests.py", arena);
    job_add_file(job, "sandgate_guard.py", bytes_of_text(sandgate_guard), arena);
    job_add_file(job, "sandgate_discovery.py", bytes_of_text(sandgate_discovery), arena);
}
