#include "broker/methods.h"

#include "authz/policy/languages.h"
#include "authz/providers/roles.h"
#include "base/log.h"
#include "base/text.h"
#include "broker/admin/calls.h"
#include "broker/held/calls.h"
#include "broker/held/placement.h"
#include "broker/jobs/calls.h"
#include "broker/jobs/request.h"
#include "broker/pool/calls.h"
#include "broker/queries.h"
#include "proto/job.h"

static int job_prepare(struct call *call, struct error *error)
{
    PbJob *job = call->work = call->request;

    const struct policy *policy = call->broker->authority.policy;
    const PbLanguage *language = languages_find(policy, job->language);

    if (language != NULL)
        job->language = arena_string(call->arena, language->name);
    else if (!text_is_empty(job->language))
        return languages_refuse(policy, job->language, error);
    if (request_validate(job, &policy->bounds, error) < 0)
        return -EINVAL;
    if (!job_has_program(job))
        call->operation = OPERATION_COPY;
    if (text_is_empty(job->sandbox))
        call->authz_request.needs = needs_of(job, policy, call->arena);
    else if (placement_prepare(call, error) < 0)
        return -EINVAL;

    if (!text_is_empty(job->user) && text_is_empty(call->authz_request.needs->image))
        return error_set(error, ERROR_INVALID_VALUE, "user", "goes only with an image",
                         "Name an image, or leave it out: other sandboxes have only one user");
    return 0;
}

static void job_describe(const void *request, PbAuditRecord *record, struct arena *arena)
{
    record->summary = request_summarize(request, arena);
}

/* For the requests that have a `job_id`. */
static void job_id_describe(const void *request, PbAuditRecord *record, struct arena *arena)
{
    record->job_id = arena_take(arena, IDENTIFIER_SIZE);
    text_copy(record->job_id, IDENTIFIER_SIZE, *(char **)message_member(request, "job_id"));
}

/* What each needs besides the sandbox is in held/operations.c. */
#define OPERATION                                                           \
    {                                                                       \
        submit_handle, PERMISSION_JOB_START, .auditing = AUDITING_WITH_JOB, \
                                             .prepare = operation_prepare,  \
                                             .describe = operation_describe \
    }

static const struct method methods[CALL_COUNT] = {
    [CALL_RUN] = {run_handle, PERMISSION_JOB_START, .auditing = AUDITING_WITH_JOB,
                  .prepare = job_prepare, .describe = job_describe},
    [CALL_SUBMIT] = {submit_handle, PERMISSION_JOB_START, .auditing = AUDITING_WITH_JOB,
                     .prepare = job_prepare, .describe = job_describe},
    [CALL_READ] = {read_handle, PERMISSION_JOB_READ, .describe = job_id_describe},
    [CALL_STREAM] = {submit_handle, PERMISSION_JOB_START, .auditing = AUDITING_WITH_JOB,
                     .prepare = job_prepare, .describe = job_describe},
    [CALL_WATCH] = {watch_handle, PERMISSION_JOB_READ, .describe = job_id_describe},
    [CALL_WRITE] = {write_handle, PERMISSION_JOB_CONTROL, .describe = job_id_describe},
    [CALL_SIGNAL] = {signal_handle, PERMISSION_JOB_CONTROL, .describe = job_id_describe},
    [CALL_RESIZE] = {resize_handle, PERMISSION_JOB_CONTROL, .describe = job_id_describe},
    [CALL_CANCEL] = {cancel_handle, PERMISSION_JOB_CONTROL, .describe = job_id_describe},
    [CALL_GET] = {get_handle, PERMISSION_JOB_READ, .describe = job_id_describe},
    [CALL_LIST] = {list_handle, PERMISSION_JOB_READ},

    [CALL_LIST_LANGUAGES] = {list_languages_handle, PERMISSION_SANDBOX},
    [CALL_ACQUIRE] = OPERATION,
    [CALL_STOP] = {stop_handle, PERMISSION_SANDBOX, .prepare = stop_prepare,
                   .describe = stop_describe},
    [CALL_RELEASE] = {stop_handle, PERMISSION_SANDBOX, .prepare = stop_prepare,
                      .describe = stop_describe},
    [CALL_LIST_SANDBOXES] = {list_sandboxes_handle, PERMISSION_SANDBOX,
                             .prepare = list_sandboxes_prepare,
                             .describe = list_sandboxes_describe},
    [CALL_CHECKPOINT] = OPERATION,
    [CALL_RESTORE] = OPERATION,
    [CALL_FORK] = OPERATION,
    [CALL_CONNECT] = OPERATION,
    [CALL_READ_FILE] = OPERATION,
    [CALL_TAIL] = OPERATION,
    [CALL_WRITE_FILE] = OPERATION,
    [CALL_EDIT_FILE] = OPERATION,
    [CALL_REMOVE_FILE] = OPERATION,
    [CALL_LIST_DIR] = OPERATION,
    [CALL_GLOB] = OPERATION,
    [CALL_GREP] = OPERATION,
    [CALL_UPLOAD] = {upload_handle, PERMISSION_UPLOAD, .prepare = upload_prepare,
                     .describe = operation_describe},

    [CALL_WHO_AM_I] = {who_am_i_handle, PERMISSION_IDENTITY},

    [CALL_AUTHORIZE] = {authorize_handle, PERMISSION_QUERY, .auditing = AUDITING_BY_HANDLER,
                        .prepare = authorize_prepare, .describe = authorize_describe},
    [CALL_FILTER] = {filter_handle, PERMISSION_QUERY, .prepare = filter_prepare,
                     .describe = filter_describe},

    [CALL_CREATE_TOKEN] = {create_token_handle, PERMISSION_ROUTE, ROUTE_TOKENS_WRITE,
                           .describe = create_token_describe},
    [CALL_LIST_TOKENS] = {list_tokens_handle, PERMISSION_ROUTE, ROUTE_TOKENS_READ},
    [CALL_REVOKE_TOKEN] = {revoke_token_handle, PERMISSION_ROUTE, ROUTE_TOKENS_WRITE,
                           .describe = revoke_token_describe},
    [CALL_LIST_APPROVALS] = {list_approvals_handle, PERMISSION_ROUTE, ROUTE_APPROVALS_DECIDE},
    [CALL_GET_APPROVAL] = {get_approval_handle, PERMISSION_ROUTE, ROUTE_APPROVALS_DECIDE,
                           .describe = job_id_describe},
    [CALL_GRANT_APPROVAL] = {decide_approval_handle, PERMISSION_ROUTE, ROUTE_APPROVALS_DECIDE,
                             AUDITING_BY_HANDLER, .describe = job_id_describe},
    [CALL_REJECT_APPROVAL] = {decide_approval_handle, PERMISSION_ROUTE, ROUTE_APPROVALS_DECIDE,
                              AUDITING_BY_HANDLER, .describe = job_id_describe},
    [CALL_LIST_AUDIT] = {list_audit_handle, PERMISSION_ROUTE, ROUTE_AUDIT_READ},
    [CALL_RELOAD] = {reload_handle, PERMISSION_ROUTE, ROUTE_POLICY_RELOAD},

    [CALL_GET_STATUS] = {get_status_handle, PERMISSION_ROUTE, ROUTE_STATUS_READ},
    [CALL_GET_METRICS] = {get_metrics_handle, PERMISSION_ROUTE, ROUTE_STATUS_READ},
    [CALL_LIST_WORKERS] = {list_workers_handle, PERMISSION_ROUTE, ROUTE_STATUS_READ},
    [CALL_DRAIN_WORKER] = {drain_worker_handle, PERMISSION_ROUTE, ROUTE_WORKERS_DRAIN,
                           .describe = drain_worker_describe},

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
