#include <limits.h>

#include "base/text.h"
#include "broker/api/jobs/handlers.h"
#include "broker/api/sandboxes/handlers.h"
#include "broker/job/contents.h"
#include "broker/job/request.h"
#include "broker/job/streams.h"
#include "broker/rpc/call_job.h"
#include "proto/model/result.h"

static int request_check(const struct call *call, struct error *error)
{
    if (field_require("sandbox", CALL_TEXT(call, sandbox), error) < 0)
        return -EINVAL;
    if (strlen(CALL_TEXT(call, path)) >= PATH_MAX)
        return error_set(error, ERROR_TOO_LARGE, "path", "4KiB", "Use a shorter path");
    return call->method->check != NULL ? call->method->check(call, error) : 0;
}

Bytes operation_pack_request(const struct call *call)
{
    const struct request_fields *fields = &call->method->fields;
    char *copy =
        arena_copy(call->arena, call->request, call_type_of(call->id)->request->sizeof_message);

    *(char **)(copy + fields->idempotency_key) = "";
    *(void **)(copy + fields->on_behalf_of) = NULL;
    return message_pack(call->arena, copy);
}

static void settings_copy(PbJob *job, const PbAcquireRequest *request)
{
    job->profile = request->profile;
    job->image = request->image;
    job->limits = request->limits;
    /* All protobuf-c maps from string to string have the same entry layout, so this cast is
     * safe. */
    job->env = (PbJobEnvEntry **)request->env;
    job->n_env = request->n_env;
    job->runtimes = request->runtimes;
    job->n_runtimes = request->n_runtimes;
    job->allow_hosts = request->allow_hosts;
    job->n_allow_hosts = request->n_allow_hosts;
    job->isolation = request->isolation;
    job->offline = request->offline;
    job->views = request->views;
    job->n_views = request->n_views;
    job->only_hosts = request->only_hosts;
    job->n_only_hosts = request->n_only_hosts;
    job->login = request->login;
}

/* Only some operations' requests have these fields. */
static void options_copy(PbJob *job, const void *request)
{
    char *const *user = message_member(request, "user");
    const protobuf_c_boolean *image_user = message_member(request, "image_user");
    const protobuf_c_boolean *detached = message_member(request, "detached");

    job->user = user != NULL ? *user : "";
    job->image_user = image_user != NULL && *image_user;
    job->attached = detached == NULL || !*detached;
}

static PbJob *job_make(const struct call *call)
{
    const char *new_sandbox = CALL_TEXT(call, new_sandbox);
    const protobuf_c_boolean *must_exist = call_field_at(call, call->method->fields.must_exist);
    PbJob *job = pb_job_new(call->arena);

    job->must_exist = must_exist != NULL && *must_exist;
    job->sandbox = (char *)(text_is_empty(new_sandbox) ? CALL_TEXT(call, sandbox) : new_sandbox);
    job->idempotency_key = (char *)CALL_TEXT(call, idempotency_key);
    job->background = operation_type_of(call->operation)->is_open_ended;
    job->stdin_open = call->operation == OPERATION_CONNECT;
    if (call->operation == OPERATION_ACQUIRE)
        settings_copy(job, call->request);
    else
        job->stdin_bytes = operation_pack_request(call);
    options_copy(job, call->request);
    return job;
}

static int needs_prepare(struct call *call, enum operation operation, struct error *error)
{
    const struct method *method = call->method;

    call->operation = operation;
    call->new_job = job_make(call);
    if (request_check(call, error) < 0 ||
        request_validate_settings(call->new_job, core_bounds(call->core), error) < 0 ||
        admission_prepare_held(call, error) < 0 || admission_check_image(call, error) < 0)
        return -EINVAL;

    PbNeeds *needs = (PbNeeds *)call->authz_request.needs;
    needs->is_read_only = !method->can_write;
    if (method->tool != NULL)
        ARENA_APPEND(call->arena, needs->tools, needs->n_tools, (char *)method->tool);
    return 0;
}

int operation_prepare(struct call *call, struct error *error)
{
    return needs_prepare(call, call->method->operation, error);
}

int create_url_prepare(struct call *call, struct error *error)
{
    return needs_prepare(call, OPERATION_CONNECT, error);
}

/* The owner comes before the key, because a long key can fill the summary. */
const char *operation_summarize(const struct call *call)
{
    const char *line = strrchr(call_type_of(call->id)->name, '/') + 1;
    const char *parts[] = {text_is_empty(CALL_TEXT(call, owner)) ? "" : "--owner",
                           CALL_TEXT(call, owner), CALL_TEXT(call, sandbox), CALL_TEXT(call, path)};

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (!text_is_empty(parts[i]))
            line = arena_format(call->arena, "%s %.256s", line, parts[i]);
    return line;
}

static int sandbox_response_make(struct call *call, struct error *error)
{
    const struct sandbox *sandbox =
        sandbox_find_id(&call->broker->sandboxes, call->job->metadata->sandbox_id);

    if (sandbox == NULL)
        return error_set(error, ERROR_SANDBOX_NOT_FOUND, call->new_job->sandbox);
    call->response = sandbox_describe(sandbox->id, sandbox->record, call->arena);
    return 0;
}

static int response_make(struct call *call, struct error *error)
{
    const struct job *job = call->job;
    const struct operation_type *type = operation_type_of(call->operation);
    Bytes packed;

    if (result_check(job->result, error) < 0)
        return -EREMOTEIO;
    if (type->response == NULL)
        return sandbox_response_make(call, error);

    int status = job_stream_read(job, STREAM_STDOUT, 0, 16 * MIB, call->arena, &packed);
    if (status < 0 && type->returns_contents && (job->has_expired || status == -ENOENT))
        return error_set(error, ERROR_ANSWER_NOT_KEPT, job->id);
    if (status < 0)
        return job_stream_explain(job, status, error);
    status = wire_decode(call->arena, type->response, packed, WIRE_REPLY, &call->response, error);
    if (status == 0 && type->response == PB_FILE_CHANGE)
        ((PbFileChange *)call->response)->checkpoint = job->result->checkpoint;
    return status;
}

void operation_follow(struct call *call)
{
    struct job *job = call->job;
    struct error error;

    call_attach(call);
    if (job->phase != PHASE_FINISHED && !call->has_timed_out) {
        call_park(call, &job->watchers, operation_follow, call_timeout_ms(call));
        return;
    }

    int status = job->phase == PHASE_FINISHED ? response_make(call, &error)
                                              : error_set(&error, ERROR_JOB_STILL_RUNNING, job->id);
    if (job->phase == PHASE_FINISHED && !call->is_abandoned)
        contents_remove(job);
    if (status < 0)
        call_refuse(call, &error);
    else if (call->operation == OPERATION_UPLOAD)
        upload_answer(call, NULL);
    else
        call_answer(call, call->response);
}
