#include "workers/judge/hidden_tests.h"

#include "proto/model/job.h"
#include "workers/isolation/hidden_files.h"
#include "workers/isolation/view.h"

/* The build embeds the files of python/ here. */
extern const char sandgate_values[];
extern const char sandgate_link[];
extern const char sandgate_guard[];
extern const char sandgate_discovery[];
extern const char sandgate_serve_solution[];
extern const char sandgate_run_tests[];

/* The files go beside the job's code. On an image, a relative path would start in another folder.
 */
static void module_add(PbJob *job, bool is_on_image, const char *name, Bytes content,
                       struct arena *arena)
{
    job_add_file(job, arena_format(arena, "%s%s", is_on_image ? SANDBOX_HOME "/" : "", name),
                 content, arena);
}

static void job_wrap(PbJob *job, bool is_on_image, char *start, const char *own_name,
                     struct arena *arena)
{
    module_add(job, is_on_image, own_name, job_code(job), arena);
    module_add(job, is_on_image, "sandgate_values.py", bytes_of_text(sandgate_values), arena);
    module_add(job, is_on_image, "sandgate_link.py", bytes_of_text(sandgate_link), arena);
    job->code = start;
    job->code_bytes = bytes_of(NULL, 0);
}

void hidden_tests_wrap_solution(PbJob *job, bool is_on_image, struct arena *arena)
{
    job_wrap(job, is_on_image, HIDDEN_START(HIDDEN_SOLUTION_RUNNER), HIDDEN_SOLUTION_FILE, arena);
    module_add(job, is_on_image, HIDDEN_SOLUTION_RUNNER ".py",
               bytes_of_text(sandgate_serve_solution), arena);
}

void hidden_tests_wrap_tests(PbJob *job, bool is_on_image, struct arena *arena)
{
    job_wrap(job, is_on_image, HIDDEN_START(HIDDEN_TESTS_RUNNER), HIDDEN_TESTS_FILE, arena);
    module_add(job, is_on_image, HIDDEN_TESTS_RUNNER ".py", bytes_of_text(sandgate_run_tests),
               arena);
    module_add(job, is_on_image, "sandgate_guard.py", bytes_of_text(sandgate_guard), arena);
    module_add(job, is_on_image, "sandgate_discovery.py", bytes_of_text(sandgate_discovery), arena);
}
