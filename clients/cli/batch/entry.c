#include "clients/cli/batch/entry.h"

#include "base/text.h"
#include "clients/cli/batch/record.h"
#include "proto/codec/base64.h"
#include "proto/codec/json.h"
#include "proto/model/job.h"

#define RETRIES_USUAL 2
/* This is more labels than a broker accepts, so the limit never drops a label from a valid job. */
#define LABELS_MAX 1024

static void limits_default(PbJob *job, const PbLimits *defaults, struct arena *arena)
{
    if (job->limits == NULL)
        job->limits = pb_limits_new(arena);

    for (const Field *field = PB_LIMITS->fields; field < PB_LIMITS->fields + PB_LIMITS->n_fields;
         field++) {
        char *value = (char *)job->limits + field->offset;

        if (memcmp(value, &(double){0}, field_value_size(field)) == 0)
            memcpy(value, (const char *)defaults + field->offset, field_value_size(field));
    }
}

static void defaults_apply(PbJob *job, const PbJob *defaults, struct arena *arena)
{
    limits_default(job, defaults->limits, arena);
    if (defaults->n_env > 0)
        job_inherit_variables(job, defaults, arena);
    if (text_is_empty(job->profile))
        job->profile = defaults->profile;
    if (text_is_empty(job->isolation) || job_asks_for_gvisor(defaults))
        job->isolation = defaults->isolation;
    if (text_is_empty(job->image))
        job->image = defaults->image;
    job->omit_passing_output |= defaults->omit_passing_output && job->n_cases > 0;
    if (text_is_empty(job->priority))
        job->priority = "batch";
    if (job->n_runtimes == 0) {
        job->runtimes = defaults->runtimes;
        job->n_runtimes = defaults->n_runtimes;
    }
    if (job->n_allow_hosts == 0) {
        job->allow_hosts = defaults->allow_hosts;
        job->n_allow_hosts = defaults->n_allow_hosts;
    }
}

/* In a map, null means that the key is absent, and a boolean stands for its word. */
static void map_tidy(json_t *map)
{
    const char *key;
    json_t *value;
    void *next;

    json_object_foreach_safe(map, next, key, value)
    {
        if (json_is_null(value))
            json_object_del(map, key);
        else if (json_is_boolean(value))
            json_object_set_new(map, key, json_string(json_is_true(value) ? "true" : "false"));
    }
}

/* In a message, these would become a job with nothing to compare, which would pass. */
static int cases_check(const json_t *cases, struct arena *arena, struct error *error)
{
    if (json_is_array(cases) && json_array_size(cases) == 0)
        return error_set(error, ERROR_INVALID_VALUE, "cases", "is empty, so any program would pass",
                         "Give at least one case, or leave the key out");
    for (size_t i = 0; i < json_array_size(cases); i++)
        if (json_is_null(json_object_get(json_array_get(cases, i), "expected_stdout")) ||
            json_is_null(json_object_get(json_array_get(cases, i), "expectedStdout")))
            return error_set(error, ERROR_INVALID_VALUE,
                             arena_format(arena, "cases[%zu].expected_stdout", i),
                             "is null, so any output would pass",
                             "Give the expected text, or leave the key out");
    return 0;
}

static int tests_check(const json_t *tree, struct error *error)
{
    const json_t *tests = json_object_get(tree, "test_code");

    if (tests == NULL || json_string_length(tests) > 0 ||
        json_array_size(json_object_get(tree, "cases")) > 0)
        return 0;
    return error_set(error, ERROR_INVALID_VALUE, "test_code", "is empty, so any program would pass",
                     "Give the tests' text, or leave the key out");
}

static int judges_check(const json_t *tree, struct error *error)
{
    const json_t *checker = json_object_get(tree, "checker");
    const json_t *interactor = json_object_get(tree, "interactor");
    const json_t *first_case = json_array_get(json_object_get(tree, "cases"), 0);

    if ((checker == NULL && interactor == NULL) || json_is_object(checker) ||
        json_is_object(interactor) || first_case == NULL ||
        json_object_get(first_case, "expected_stdout") != NULL ||
        json_object_get(first_case, "expected_digest") != NULL)
        return 0;
    return error_set(error, ERROR_INVALID_VALUE, checker != NULL ? "checker" : "interactor",
                     "is not an object, so any output would pass",
                     "Give its language, code and protocol, or leave the key out");
}

static int benchmark_refuse(const json_t *tree, struct error *error)
{
    static const char *const keys[] = {"completion", "solution", "generation", "entry_point",
                                       "test_list"};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (json_object_get(tree, "task_id") != NULL && json_object_get(tree, keys[i]) != NULL)
            return error_set(error, ERROR_INVALID_VALUE, "line",
                             "is a benchmark's problem or sample, and not a job",
                             "Run: sandgate eval PROBLEMS SAMPLES");
    return 0;
}

static bool is_other_than_text(const json_t *value)
{
    return json_is_string(value) &&
           !text_is_valid(json_string_value(value), json_string_length(value));
}

static char *text_or_nearest(const json_t *value, struct arena *arena)
{
    return text_from_bytes(arena, text_or_empty(json_string_value(value)),
                           json_string_length(value));
}

static PbJob *notes_read(const json_t *tree, struct arena *arena)
{
    PbJob *job = pb_job_new(arena);
    json_t *labels = json_object_get(tree, "labels");

    job->id = text_or_nearest(json_object_get(tree, "id"), arena);
    for (void *at = json_object_iter(labels); at != NULL && job->n_labels < LABELS_MAX;
         at = json_object_iter_next(labels, at))
        if (json_is_string(json_object_iter_value(at)))
            message_map_put(job, "labels", arena_string(arena, json_object_iter_key(at)),
                            text_or_nearest(json_object_iter_value(at), arena), arena);
    return job;
}

/* Moves content that is not valid UTF-8 to its bytes field, because a file or standard input may
 * hold any bytes. */
static void content_encode(json_t *object, const char *key, const char *bytes_key,
                           struct arena *arena)
{
    const json_t *value = json_object_get(object, key);

    if (!is_other_than_text(value) || json_object_get(object, bytes_key) != NULL)
        return;

    Bytes bytes = bytes_of(json_string_value(value), json_string_length(value));
    json_object_set_new(object, bytes_key, json_string_nocheck(base64_encode(arena, bytes)));
    json_object_del(object, key);
}

static void contents_encode(json_t *tree, struct arena *arena)
{
    const json_t *files = json_object_get(tree, "files");

    content_encode(tree, "stdin", "stdin_bytes", arena);
    for (size_t i = 0; i < json_array_size(files); i++)
        content_encode(json_array_get(files, i), "content", "content_bytes", arena);
}

/* Replaces invalid UTF-8 in a value or its items. Returns whether there was any. */
static bool text_force(json_t *value, struct arena *arena)
{
    bool has_changed = is_other_than_text(value);

    if (has_changed)
        json_string_set(value, text_or_nearest(value, arena));
    for (size_t i = 0; i < json_array_size(value); i++)
        has_changed |= text_force(json_array_get(value, i), arena);
    return has_changed;
}

/* Replaces invalid UTF-8 in the job's code, so that the rest of the line can be read. Returns the
 * key that held it, or NULL if there was none. */
static const char *code_force_text(json_t *tree, struct arena *arena)
{
    static const char *const keys[] = {"args", "argv", "shell", "code"};
    json_t *labels = json_object_get(tree, "labels");
    const char *found = NULL;

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (text_force(json_object_get(tree, keys[i]), arena))
            found = keys[i];

    /* Labels are repaired too, because a label may quote the code. */
    for (void *at = json_object_iter(labels); found != NULL && at != NULL;
         at = json_object_iter_next(labels, at))
        text_force(json_object_iter_value(at), arena);
    return found;
}

/* Returns the key whose code is JSON null, or NULL if there is none. In a message, null would
 * become an empty program, which would pass. */
static const char *absent_code_find(const PbJob *job, const json_t *tree)
{
    if (!text_is_empty(job->language))
        return !job->probe && job->code_bytes.len == 0 &&
                       json_is_null(json_object_get(tree, "code"))
                   ? "code"
                   : NULL;
    if (job_has_program(job) || !text_is_empty(job->code) || !text_is_empty(job->sandbox))
        return NULL;
    return json_object_get(tree, "shell") != NULL ? "shell" : NULL;
}

int entry_read(Bytes line, const PbJob *defaults, struct local_files *files, struct arena *arena,
               PbJob **ret_job, struct error *error)
{
    AUTO_JSON json_t *tree = NULL;
    int status = record_parse(line, &tree, error);

    map_tidy(json_object_get(tree, "labels"));
    map_tidy(json_object_get(tree, "env"));
    *ret_job = notes_read(tree, arena);
    if (status < 0 || benchmark_refuse(tree, error) < 0 ||
        local_files_resolve(files, tree, error) < 0 ||
        cases_check(json_object_get(tree, "cases"), arena, error) < 0 ||
        tests_check(tree, error) < 0 || judges_check(tree, error) < 0)
        return -EINVAL;

    const char *bad_key = code_force_text(tree, arena);
    contents_encode(tree, arena);
    if (json_to_message(arena, PB_JOB, tree, JSON_DIALECT_JSON, ret_job, error) < 0)
        return -EINVAL;
    if (!text_is_empty((*ret_job)->language) && !(*ret_job)->probe &&
        (*ret_job)->code_bytes.len == 0 && json_object_get(tree, "code") == NULL)
        return error_set(error, ERROR_INVALID_VALUE, "code", "is missing",
                         "Give the program's text, or \"\" for an empty one");
    if (bad_key == NULL)
        bad_key = absent_code_find(*ret_job, tree);

    /* A job in a held sandbox is not retried by default, because the effects of its first attempt
     * remain. */
    if (!json_is_string(json_object_get(tree, "retries")) && text_is_empty((*ret_job)->sandbox))
        (*ret_job)->retries = RETRIES_USUAL;
    defaults_apply(*ret_job, defaults, arena);
    if (bad_key == NULL)
        return 0;
    error_set(error, ERROR_CODE_NOT_TEXT, bad_key);
    return -ENOEXEC;
}
