#include "broker/methods.h"

#include "authz/roles.h"
#include "base/log.h"
#include "base/text.h"
#include "broker/jobs/calls.h"
#include "broker/jobs/request.h"
#include "broker/pool/calls.h"
#include "broker/tokens.h"

static void who_am_i_handle(struct call *call)
{
    call_answer(call, call->principal);
}

static void job_describe(const void *request, PbAuditRecord *record, struct arena *arena)
{
    record->summary = request_summarize(request, arena);
}

/* For the requests that have a `job_id`. */
static void job_id_describe(const void *request, PbAuditRecord *record, struct arena *arena)
{
    record->job_id = arena_take(arena, IDENTIFIER_SIZE);
    text_copy(record->job_id, IDENTIFIER_SIZE, request_job_id(request));
}

static const struct method methods[CALL_COUNT] = {
    [CALL_RUN] = {run_handle, PERMISSION_JOB_START, .auditing = AUDITING_WITH_JOB,
                  .validate = request_validate, .describe = job_describe},
    [CALL_SUBMIT] = {submit_handle, PERMISSION_JOB_START, .auditing = AUDITING_WITH_JOB,
                     .validate = request_validate, .describe = job_describe},
    [CALL_READ] = {read_handle, PERMISSION_JOB_READ, .describe = job_id_describe},
    [CALL_WRITE] = {write_handle, PERMISSION_JOB_CONTROL, .describe = job_id_describe},
    [CALL_SIGNAL] = {signal_handle, PERMISSION_JOB_CONTROL, .describe = job_id_describe},
    [CALL_CANCEL] = {cancel_handle, PERMISSION_JOB_CONTROL, .describe = job_id_describe},
    [CALL_GET] = {get_handle, PERMISSION_JOB_READ, .describe = job_id_describe},
    [CALL_LIST] = {list_handle, PERMISSION_JOB_READ},

    [CALL_WHO_AM_I] = {who_am_i_handle, PERMISSION_IDENTITY},

    [CALL_CREATE_TOKEN] = {create_token_handle, PERMISSION_ROUTE, ROUTE_TOKENS_WRITE,
                           .describe = create_token_describe},
    [CALL_LIST_TOKENS] = {list_tokens_handle, PERMISSION_ROUTE, ROUTE_TOKENS_READ},
    [CALL_REVOKE_TOKEN] = {revoke_token_handle, PERMISSION_ROUTE, ROUTE_TOKENS_WRITE,
                           .describe = revoke_token_describe},

    [CALL_REGISTER] = {register_handle, PERMISSION_WORKER},
    [CALL_LEASE] = {lease_handle, PERMISSION_WORKER, .auditing = AUDITING_AT_REGISTERING},
    [CALL_PULL] = {pull_handle, PERMISSION_WORKER, .auditing = AUDITING_AT_REGISTERING},
    [CALL_APPEND] = {append_handle, PERMISSION_WORKER, .auditing = AUDITING_AT_REGISTERING},
    [CALL_FINISH] = {finish_handle, PERMISSION_WORKER, .auditing = AUDITING_AT_REGISTERING},
    [CALL_HEARTBEAT] = {heartbeat_handle, PERMISSION_WORKER, .auditing = AUDITING_AT_REGISTERING},
};

const struct method *method_of(enum call_id id)
{
    return &methods[id];
}

void methods_verify(void)
{
    for (enum call_id id = 0; id < CALL_COUNT; id++) {
        const struct method *method = &methods[id];

        if (method->handle == NULL || method->permission == 0 ||
            (method->permission == PERMISSION_ROUTE) != (method->route != NULL)) {
            log_line("The call %s has no handler or no permission.", call_type_of(id)->name);
            abort();
        }
    }
}
