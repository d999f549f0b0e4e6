#include "broker/job/judges.h"

#include "authz/policy/languages.h"
#include "base/text.h"
#include "base/units.h"
#include "broker/job/request.h"
#include "proto/model/job.h"
#include "proto/model/language.h"

static int invalid(struct error *error, const char *field, const char *problem, const char *cure)
{
    return error_set(error, ERROR_INVALID_VALUE, field, problem, cure);
}

static bool language_runs_python_file(const PbLanguage *language)
{
    return language != NULL && language->n_compile == 0 &&
           text_ends_with(language->source, ".py") && !text_starts_with(language->source, "test_");
}

static int tests_check(const PbJob *job, const struct policy *policy, struct error *error)
{
    if (text_is_empty(job->test_code))
        return job->n_test_files == 0 && job->test_limits == NULL
                   ? 0
                   : invalid(error, "test_code", "is missing", "Give the tests' text");
    if (!language_runs_python_file(languages_find(policy, job->language)) || job->probe)
        return invalid(error, "test_code", "goes only with Python code",
                       "Use the language 'python', or give 'cases'");
    if (job->n_cases + job_stdin(job).len + job->stdin_size + job_fetch_count(job) > 0 ||
        job->stdin_open || job->tty != NULL || !text_is_empty(job->sandbox))
        return invalid(error, "test_code", "cannot go with cases, stdin, fetch, sandbox or tty",
                       "Leave those out: the tests call the code, in a new sandbox");
    return 0;
}

static int program_check(const PbJudge *judge, const char *name, struct error *error)
{
    if (judge == NULL)
        return 0;
    if (text_is_empty(judge->language) || text_is_empty(judge->code) ||
        language_inline_mode(judge->language) != NULL)
        return invalid(error, name, "needs 'code', and a 'language' that is not inline Python",
                       "Give both, and its 'protocol'");
    /* There is no default, because the protocols give opposite meanings to the exit code 0. */
    if (!text_equal(judge->protocol, PROTOCOL_TESTLIB) &&
        !text_equal(judge->protocol, PROTOCOL_KATTIS))
        return invalid(error, name, "has no known 'protocol'", "Use one of: testlib, kattis");
    return 0;
}

static int cases_check(const PbJob *job, struct error *error)
{
    char limit[UNITS_TEXT_SIZE];

    if (job->checker == NULL && job->interactor == NULL)
        return 0;
    if (job->n_cases == 0)
        return invalid(error, job->checker != NULL ? "checker" : "interactor", "needs 'cases'",
                       "Give at least one, even if it is {}");
    if (job->checker != NULL && job->interactor != NULL &&
        !text_equal(job->interactor->protocol, PROTOCOL_TESTLIB))
        return invalid(error, "checker", "can follow only a testlib interactor",
                       "Leave it out: a Kattis interactor gives the verdict itself");
    for (size_t i = 0; i < job->n_cases; i++)
        if (job->cases[i]->stdin_size > BLOB_BYTES_MAX)
            return error_set(error, ERROR_TOO_LARGE, "cases.stdin",
                             units_format_size(BLOB_BYTES_MAX, limit),
                             "A judge can be given no more");
    return 0;
}

static int settings_check(const PbJudge *judge, const char *name, const struct bounds *bounds,
                          struct error *error)
{
    if (judge == NULL)
        return 0;
    if (judge->limits != NULL && !(judge->limits->cpus >= 0))
        return invalid(error, name, "has a 'cpus' that is below zero or is not a number",
                       "Give it a number of cores, like 0.5 or 2");
    for (size_t i = 0; i < judge->n_files; i++) {
        if (judge->files[i]->chunked)
            return invalid(error, name, "has a chunked file", "Put its content in the request");
        if (request_validate_file(judge->files[i], bounds, error) < 0)
            return -EINVAL;
    }
    return 0;
}

int judges_validate(const PbJob *job, const struct policy *policy, struct error *error)
{
    if (tests_check(job, policy, error) < 0 || program_check(job->checker, "checker", error) < 0 ||
        program_check(job->interactor, "interactor", error) < 0 || cases_check(job, error) < 0)
        return -EINVAL;
    if (!job_has_judge(job))
        return 0;

    AUTO_ARENA struct arena *arena = arena_new();
    for (enum judge_role role = 0; role < JUDGE_ROLE_COUNT; role++)
        if (settings_check(job_judge(job, role, arena), job_judge_name(job, role), &policy->bounds,
                           error) < 0)
            return -EINVAL;
    return 0;
}
