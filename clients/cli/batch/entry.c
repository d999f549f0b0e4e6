#include "clients/cli/batch/entry.h"

#include <ctype.h>

#include "base/text.h"
#include "proto/job.h"
#include "proto/json.h"

#define RETRIES_USUAL 2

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
    if (text_is_empty(job->image))
        job->image = defaults->image;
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

static int line_parse(Bytes line, json_t **ret_tree, struct error *error)
{
    struct error cause;

    if (json_parse((const char *)line.data, line.len, ret_tree, &cause) == 0)
        return 0;
    if (error_is(&cause, ERROR_REQUEST_MALFORMED))
        return error_set(error, ERROR_LINE_MALFORMED, "line", error_detail(&cause, "problem"));

    *error = cause;
    return -EINVAL;
}

/* In a message, no code is the same as an empty program, which would count as a pass. */
static bool code_is_missing(const PbJob *job, const json_t *tree)
{
    return !text_is_empty(job->language) && !job->probe &&
           !json_is_string(json_object_get(tree, "code"));
}

int entry_read(Bytes line, const PbJob *defaults, struct arena *arena, PbJob **ret_job,
               struct error *error)
{
    AUTO_JSON json_t *tree = NULL;

    *ret_job = pb_job_new(arena);
    if (line_parse(line, &tree, error) < 0)
        return -EINVAL;

    (*ret_job)->id =
        arena_string(arena, text_or_empty(json_string_value(json_object_get(tree, "id"))));
    if (json_to_message(arena, PB_JOB, tree, JSON_DIALECT_JSON, ret_job, error) < 0)
        return -EINVAL;

    if (code_is_missing(*ret_job, tree))
        return error_set(error, ERROR_INVALID_VALUE, "code", "is missing or null",
                         "Give the program's text, or \"\" for an empty one");

    /* What a job has done in a held sandbox stays done. */
    if (json_object_get(tree, "retries") == NULL && text_is_empty((*ret_job)->sandbox))
        (*ret_job)->retries = RETRIES_USUAL;
    defaults_apply(*ret_job, defaults, arena);
    return 0;
}

bool entry_starts_document(Bytes line)
{
    char marks[2] = "";
    size_t count = 0;

    for (size_t i = 0; i < line.len && count < sizeof(marks); i++)
        if (!isspace(line.data[i]))
            marks[count++] = (char)line.data[i];
    return marks[0] == '[' || (marks[0] == '{' && count == 1);
}
