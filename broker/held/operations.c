#include <limits.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "authz/providers/roles.h"
#include "base/text.h"
#include "broker/held/calls.h"
#include "broker/held/contents.h"
#include "broker/held/placement.h"
#include "broker/held/sandbox_record.h"
#include "broker/jobs/attachment.h"
#include "broker/jobs/job.h"
#include "broker/jobs/request.h"
#include "proto/json.h"
#include "proto/result.h"
#include "proto/wire.h"

#define PATTERN_BYTES_MAX 1024
#define EXCLUSIONS_MAX 256

static const struct operation {
    const char *tool; /* NULL if the sandbox is all that it needs. */
    bool can_write;
    bool needs_path;
} operations[CALL_COUNT] = {
    [CALL_ACQUIRE] = {NULL},
    [CALL_CHECKPOINT] = {TOOL_CHECKPOINT},
    [CALL_RESTORE] = {TOOL_CHECKPOINT, .can_write = true},
    [CALL_FORK] = {TOOL_CHECKPOINT},
    [CALL_CONNECT] = {TOOL_FORWARD, .can_write = true},
    [CALL_READ_FILE] = {TOOL_READ_FILE, .needs_path = true},
    [CALL_TAIL] = {TOOL_READ_FILE, .needs_path = true},
    [CALL_WRITE_FILE] = {TOOL_WRITE_FILE, .can_write = true, .needs_path = true},
    [CALL_EDIT_FILE] = {TOOL_WRITE_FILE, .can_write = true, .needs_path = true},
    [CALL_REMOVE_FILE] = {TOOL_WRITE_FILE, .can_write = true, .needs_path = true},
    [CALL_LIST_DIR] = {TOOL_LIST_DIR},
    [CALL_GLOB] = {TOOL_GLOB},
    [CALL_GREP] = {TOOL_GREP},
    [CALL_UPLOAD] = {TOOL_WRITE_FILE, .can_write = true, .needs_path = true},
};

/* NULL if the request has no such field. */
static const char *text_field(const void *request, const char *name)
{
    char *const *member = message_member(request, name);

    return member != NULL ? *member : NULL;
}

static size_t exclusion_count(const struct call *call)
{
    if (call->id == CALL_LIST_DIR)
        return ((const PbListDirRequest *)call->request)->n_exclude;
    if (call->id == CALL_GLOB)
        return ((const PbGlobRequest *)call->request)->n_exclude;
    return call->id == CALL_GREP ? ((const PbGrepRequest *)call->request)->n_exclude : 0;
}

static int request_check(const struct call *call, struct error *error)
{
    const void *request = call->request;
    const char *required[] = {"sandbox", "new_sandbox", "pattern", "old_text",
                              operations[call->id].needs_path ? "path" : ""};
    const Bytes *bytes = message_member(request, "content_bytes");
    const uint32_t *mode = message_member(request, "mode");
    const uint32_t *port = message_member(request, "port");

    for (size_t i = 0; i < COUNT_OF(required); i++)
        if (text_field(request, required[i]) != NULL &&
            text_is_empty(text_field(request, required[i])))
            return error_set(error, ERROR_INVALID_VALUE, required[i], "is missing",
                             "Give it a value");
    if (strlen(text_or_empty(text_field(request, "path"))) >= PATH_MAX)
        return error_set(error, ERROR_TOO_LARGE, "path", "4KiB", "Use a shorter path");
    if (MAX(strlen(text_or_empty(text_field(request, "pattern"))),
            strlen(text_or_empty(text_field(request, "glob")))) > PATTERN_BYTES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "pattern", "1KiB", "Use a shorter one");
    if (exclusion_count(call) > EXCLUSIONS_MAX)
        return error_set(error, ERROR_TOO_LARGE, "exclude", "256", "Give fewer patterns");
    if (bytes != NULL && bytes->len > 0 && !text_is_empty(text_field(request, "content")))
        return error_set(error, ERROR_INVALID_VALUE, "content_bytes", "is given beside 'content'",
                         "Keep one of the two");
    if (mode != NULL && *mode > ACCESSPERMS)
        return error_set(error, ERROR_INVALID_VALUE, "mode", "is not permission bits",
                         "Give it as a decimal number up to 511: 420 is 0644, and 493 is 0755");
    if (port != NULL && (*port == 0 || *port > UINT16_MAX))
        return error_set(error, ERROR_INVALID_VALUE, "port", "is out of range",
                         "Give it 1 to 65535");
    return 0;
}

/* The request without what only shapes the call. */
static Bytes request_strip(const struct call *call)
{
    const MessageType *type = call_type_of(call->id)->request;
    void *copy = arena_copy(call->arena, call->request, type->sizeof_message);

    *(char **)message_member(copy, "idempotency_key") = "";
    *(void **)message_member(copy, "on_behalf_of") = NULL;
    return message_pack(call->arena, copy);
}

static PbJob *work_make(const struct call *call)
{
    const PbAcquireRequest *acquire = call->request;
    PbJob *job = pb_job_new(call->arena);

    job->sandbox =
        (char *)text_field(call->request, call->id == CALL_FORK ? "new_sandbox" : "sandbox");
    job->idempotency_key = (char *)text_field(call->request, "idempotency_key");
    job->attached = true;
    job->stdin_open = job->background = call->id == CALL_CONNECT;
    if (call->id == CALL_ACQUIRE) {
        job->profile = acquire->profile;
        job->image = acquire->image;
        job->limits = acquire->limits;
        /* The entries of all maps from text to text have one layout. */
        job->env = (PbJobEnvEntry **)acquire->env;
        job->n_env = acquire->n_env;
        job->runtimes = acquire->runtimes;
        job->n_runtimes = acquire->n_runtimes;
        job->allow_hosts = acquire->allow_hosts;
        job->n_allow_hosts = acquire->n_allow_hosts;
    } else {
        job->stdin_bytes = request_strip(call);
    }
    return job;
}

int operation_prepare(struct call *call, struct error *error)
{
    const struct operation *operation = &operations[call->id];

    call->work = work_make(call);
    call->operation = call_type_of(call->id)->name;
    if (request_check(call, error) < 0 ||
        request_validate_settings(call->work, &call->broker->authority.policy->bounds, error) < 0 ||
        placement_prepare(call, error) < 0)
        return -EINVAL;

    PbNeeds *needs = (PbNeeds *)call->authz_request.needs;
    needs->is_read_only = !operation->can_write;
    if (operation->tool != NULL)
        ARENA_APPEND(call->arena, needs->tools, needs->n_tools, (char *)operation->tool);
    return 0;
}

void operation_describe(const void *request, PbAuditRecord *record, struct arena *arena)
{
    const char *method = strrchr(record->method, '/') + 1;
    const char *line =
        arena_format(arena, "%s %.256s %.256s", method, text_field(request, "sandbox"),
                     text_or_empty(text_field(request, "path")));

    record->summary = text_shorten(arena, line, SUMMARY_BYTES_MAX);
    if (text_ends_with(record->summary, " "))
        record->summary[strlen(record->summary) - 1] = '\0';
}

void operation_reveal(const char *operation, PbJob *job, struct arena *arena)
{
    struct error error;
    enum call_id id;

    if (call_id_find(operation, &id, &error) < 0)
        return;

    AUTO_FREE char *json = json_encode(
        memory_require(message_unpack(arena, call_type_of(id)->request, job->stdin_bytes)));
    job->stdin = arena_format(arena, "%s %s", operation, json);
    job->stdin_bytes = bytes_of(NULL, 0);
}

static int response_make(struct call *call, void **ret_response, struct error *error)
{
    const struct job *job = call->job;
    const struct sandbox_record *held =
        sandbox_record_find_id(call->broker, job->metadata->sandbox_id);
    const MessageType *type =
        call->id == CALL_UPLOAD ? PB_FILE_CHANGE : call_type_of(call->id)->response;
    Bytes packed;

    if (job->result->error != NULL) {
        error_from_message(error, job->result->error);
        return -EREMOTEIO;
    }
    if (!text_equal(job->result->verdict, VERDICT_OK))
        return error_set(error, ERROR_CALL_CUT_SHORT, job->result->verdict);
    if (type == PB_SANDBOX) {
        *ret_response = held != NULL ? sandbox_record_describe(held, call->arena) : NULL;
        return held != NULL ? 0 : error_set(error, ERROR_SANDBOX_NOT_FOUND, call->work->sandbox);
    }

    int status = job_stream_read(job, STREAM_STDOUT, 0, 16 * MIB, call->arena, &packed);
    if (status < 0 && contents_are_output(job->metadata) && (job->has_expired || status == -ENOENT))
        return error_set(error, ERROR_ANSWER_NOT_KEPT, job->id);
    if (status < 0)
        return job_stream_explain(job, status, error);
    status = wire_decode(call->arena, type, packed, WIRE_REPLY, ret_response, error);
    if (status == 0 && type == PB_FILE_CHANGE)
        ((PbFileChange *)*ret_response)->checkpoint = job->result->checkpoint;
    return status;
}

void operation_follow(struct call *call)
{
    struct job *job = call->job;
    void *response = NULL;
    struct error error;

    attachment_renew(call);
    if (job->phase != PHASE_FINISHED && !call->has_timed_out) {
        call_park(call, &job->watchers, operation_follow, call_patience_ms(call));
        return;
    }

    int status = job->phase == PHASE_FINISHED ? response_make(call, &response, &error)
                                              : error_set(&error, ERROR_JOB_STILL_RUNNING, job->id);
    if (job->phase == PHASE_FINISHED && !call->is_abandoned)
        contents_remove(job);
    if (status < 0)
        call_refuse(call, &error);
    else if (call->id == CALL_UPLOAD)
        upload_answer(call, NULL);
    else
        call_answer(call, response);
}
