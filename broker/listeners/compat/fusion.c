/* Serves SandboxFusion's routes, which training harnesses call. Their clients check each status
 * against a fixed list, so any more detail goes in extra members. */
#include <signal.h>
#include <sys/param.h>

#include "authz/policy/policy.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/listeners/compat/buffered_run.h"
#include "broker/listeners/compat/members.h"
#include "broker/listeners/compat/routes.h"
#include "proto/codec/base64.h"
#include "proto/model/result.h"

#define TIMEOUT_USUAL_MS 10000

/* Harnesses wait 10 s longer than the compile and run timeouts together, and repeat a request only
 * after a 504. They count any other failure against the program. */
#define SLACK_MS 8000
#define HTTP_GATEWAY_TIMEOUT 504

static void files_read(struct members *members, PbJob *job)
{
    json_t *files = json_object_get(members->object, "files");
    const char *path;
    json_t *content;

    if (files != NULL && !json_is_null(files) && !json_is_object(files))
        members_reject(members, "files", "is not an object",
                       "Map each path to its content in base64");
    json_object_foreach(files, path, content)
    {
        PbFile *file = pb_file_new(members->arena);
        char *encoded = NULL;

        member_text(members, content, path, &encoded);
        if (encoded == NULL)
            continue;
        if (base64_decode(members->arena, encoded, &file->content_bytes) < 0)
            members_reject(members, path, "is not base64", "Encode each file's content");
        file->path = arena_string(members->arena, path);
        ARENA_APPEND(members->arena, job->files, job->n_files, file);
    }
}

/* SandboxFusion lets the stack grow to the memory limit. A profile's `stack` may allow less. */
static uint32_t stack_choose_mib(const struct exchange *exchange, uint32_t memory_mib)
{
    const struct profile *profile =
        index_find(&exchange->broker->core.authority.policy->profiles, PROFILE_DEFAULT);
    uint32_t ceiling_mib = profile != NULL ? profile->limits.stack_mib : 0;

    return ceiling_mib != 0 ? MIN(memory_mib, ceiling_mib) : memory_mib;
}

/* The code was written by a model, so code that is not valid counts as a failure of the program,
 * and not as a bad request. */
static int code_read(const json_t *code, PbJob *job, struct arena *arena, struct error *error)
{
    if (json_is_null(code) || !text_is_valid(json_string_value(code), json_string_length(code)))
        return error_set(error, ERROR_CODE_NOT_TEXT, "code");
    job->code = arena_string(arena, json_string_value(code));
    return 0;
}

static int job_make(void *exchange, struct arena *arena, PbJob *job, struct error *error)
{
    struct members members = {.arena = arena, .error = error};
    int status = members_parse(&members, exchange_body(exchange));
    AUTO_JSON json_t *request = members.object;

    if (status < 0)
        return status;

    const json_t *code = json_object_get(request, "code");
    if (!(json_is_string(code) || json_is_null(code)) ||
        json_string_length(json_object_get(request, "language")) == 0)
        members_reject(&members, "the request", "lacks 'code' or 'language'",
                       "Give both, as strings");
    job->priority = "batch";
    job->limits->wall_ms = job->compile_limits->wall_ms = TIMEOUT_USUAL_MS;
    member_text(&members, json_object_get(request, "language"), "language", &job->language);
    member_bytes(&members, json_object_get(request, "stdin"), "stdin", &job->stdin_bytes);
    member_texts(&members, json_object_get(request, "args"), "args", &job->args, &job->n_args);
    member_texts(&members, json_object_get(request, "fetch_files"), "fetch_files", &job->fetch,
                 &job->n_fetch);
    member_limit(&members, "run_timeout", SECOND_MS, &job->limits->wall_ms);
    member_limit(&members, "compile_timeout", SECOND_MS, &job->compile_limits->wall_ms);
    member_limit(&members, "memory_limit_MB", 1, &job->limits->memory_mib);
    job->limits->stack_mib = stack_choose_mib(exchange, job->limits->memory_mib);
    files_read(&members, job);
    return members.status < 0 ? members.status : code_read(code, job, arena, error);
}

static json_t *stage_describe(const PbStage *stage)
{
    bool is_overdue = text_equal(stage->verdict, VERDICT_WALL_LIMIT) ||
                      text_equal(stage->verdict, VERDICT_CPU_LIMIT);
    bool has_exited = stage->ending_case == PB_STAGE_ENDING_EXIT_CODE &&
                      (stage->exit_code != 0 || text_equal(stage->verdict, VERDICT_OK));
    int signal = stage->ending_case == PB_STAGE_ENDING_SIGNAL ? stage->signal : SIGKILL;
    int code = has_exited ? stage->exit_code : 128 + signal;

    return json_pack("{s:s, s:f, s:o, s:s, s:s, s:s}", "status",
                     is_overdue ? "TimeLimitExceeded" : "Finished", "execution_time",
                     stage->usage != NULL ? stage->usage->wall_ms / SECOND_MS : 0.0, "return_code",
                     is_overdue ? json_null() : json_integer(code), "stdout", stage->stdout,
                     "stderr", stage->stderr, "verdict", stage->verdict);
}

static json_t *reply_new(const char *status, const char *message)
{
    return json_pack("{s:s, s:s, s:n, s:n, s:n, s:{}}", "status", status, "message", message,
                     "compile_result", "run_result", "executor_pod_name", "files");
}

static json_t *result_describe(const PbResult *result, struct arena *arena)
{
    json_t *reply = reply_new(text_equal(result->verdict, VERDICT_OK) ? "Success" : "Failed", "");
    const PbStage *run = result_run_stage(result, arena);

    if (result->compile != NULL)
        json_object_set_new(reply, "compile_result", stage_describe(result->compile));
    if (run != NULL)
        json_object_set_new(reply, "run_result", stage_describe(run));
    for (size_t i = 0; i < result->n_files; i++) {
        const PbFile *file = result->files[i];

        if (file->error_number == 0 && file_is_kind(file, FILE_KIND_FILE))
            json_object_set_new(json_object_get(reply, "files"), file->path,
                                json_string_nocheck(base64_encode(arena, file->content_bytes)));
    }
    json_object_set_new(reply, "job_id", json_string(result->job_id));
    return reply;
}

/* Describes invalid code as a run that printed the reason and exited with 1. */
static json_t *invalid_code_describe(const struct error *error, struct arena *arena)
{
    PbStage *stage = pb_stage_new(arena);
    json_t *reply = reply_new("Failed", "");

    stage->verdict = VERDICT_FAILED;
    stage->ending_case = PB_STAGE_ENDING_EXIT_CODE;
    stage->exit_code = EXIT_FAILURE;
    stage->stderr = arena_format(arena, "%s\n", error->message);
    json_object_set_new(reply, "run_result", stage_describe(stage));
    return reply;
}

static void on_done(void *context, const struct buffered_run_outcome *outcome)
{
    struct exchange *exchange = context;
    const struct error *error = outcome->error;

    if (error == NULL) {
        exchange_reply_json(exchange, HTTP_OK, result_describe(outcome->result, exchange->arena));
        return;
    }
    if (error_is(error, ERROR_CODE_NOT_TEXT)) {
        exchange_reply_json(exchange, HTTP_OK, invalid_code_describe(error, exchange->arena));
        return;
    }

    json_t *reply = reply_new("SandboxError", error_to_text(error, exchange->arena));
    int status = exchange_note_error(exchange, error);
    if (outcome->is_late)
        status = HTTP_GATEWAY_TIMEOUT;
    else if (outcome->was_admitted && !error_is_denial(error))
        status = HTTP_OK;
    json_object_set_new(reply, "error",
                        json_from_message(error_to_message(error, exchange->arena)));
    exchange_reply_json(exchange, status, reply);
}

void fusion_run_code(struct exchange *exchange)
{
    buffered_run_start(exchange,
                       &(struct buffered_run_order){job_make, on_done, exchange, SLACK_MS});
}

void fusion_ping(struct exchange *exchange)
{
    exchange_reply_json(exchange, HTTP_OK, json_string("pong"));
}
