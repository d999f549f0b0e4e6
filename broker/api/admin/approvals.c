/* Handles the calls that list, show, grant and reject the jobs that wait for approval. */
#include "authz/policy/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/api/admin/handlers.h"
#include "broker/core/audit.h"
#include "broker/job/job.h"
#include "broker/job/record.h"
#include "broker/rpc/call_job.h"
#include "broker/scheduler/approval.h"
#include "broker/store/sql/engine.h"
#include "proto/codec/json.h"

#define PAGE_SIZE 500

static PbApproval *approval_describe(const struct job *job, struct arena *arena)
{
    const PbApprovalRecord *record = job->metadata->approval;
    PbApproval *approval = pb_approval_new(arena);

    approval->job_id = (char *)job->id;
    approval->state = record->state;
    approval->requester = (char *)job->owner;
    approval->profile = job->metadata->needs->profile;
    approval->summary = job->metadata->summary;
    approval->created_at = clock_format(job->created_ms, arena_take(arena, CLOCK_TEXT_SIZE));
    approval->expires_at =
        clock_format((int64_t)record->expires_ms, arena_take(arena, CLOCK_TEXT_SIZE));
    approval->decided_by = record->decided_by;
    return approval;
}

/* This runs on the store's thread. The approval is copied, because the job is freed on return. */
static bool row_list(void *context, const struct job_row *row)
{
    const struct call *call = context;
    struct arena *arena = call->arena;
    PbListApprovalsResponse *page = call->response;
    AUTO(job_release) struct job *job = job_from_row(NULL, row);

    if (page->n_approvals == PAGE_SIZE) {
        page->next_page_token = page->approvals[PAGE_SIZE - 1]->job_id;
        return false;
    }
    if (job != NULL && job->metadata->approval != NULL &&
        text_equal(job->metadata->approval->state, APPROVAL_PENDING))
        ARENA_APPEND(arena, page->approvals, page->n_approvals,
                     message_copy(arena, approval_describe(job, arena)));
    return true;
}

static int page_read(struct database *database, struct call *call)
{
    const PbListApprovalsRequest *request = call->request;

    call->response = pb_list_approvals_response_new(call->arena);
    return database_jobs_walk_awaiting(database, request->page_token, PAGE_SIZE * 2, row_list,
                                       call);
}

void list_approvals_handle(struct call *call)
{
    call_read_store(call, page_read, NULL);
}

/* Refuses the call, and returns false, unless its job is waiting for approval. */
static bool job_is_pending(struct call *call)
{
    const struct job *job = call->job;
    const PbApprovalRecord *approval = job->metadata->approval;

    if (approval == NULL) {
        call_fail(call, ERROR_JOB_NOT_FOUND, job->id);
        return false;
    }
    if (job->phase == PHASE_AWAITING_APPROVAL &&
        (int64_t)approval->expires_ms > clock_calendar_ms())
        return true;
    if (job->phase == PHASE_AWAITING_APPROVAL || text_equal(approval->state, APPROVAL_EXPIRED))
        call_fail(call, ERROR_APPROVAL_EXPIRED, job->id);
    else
        call_fail(call, ERROR_APPROVAL_NOT_PENDING, job->id);
    return false;
}

static int payload_read(struct database *database, struct call *call)
{
    PbApproval *approval = call->response;
    Bytes payload;

    int status = database_job_payload(database, approval->job_id, call->arena, &payload);
    if (status == 0)
        approval->job = message_unpack(call->arena, PB_JOB, payload);
    return status;
}

/* An operation's request is shown as JSON in the job's `stdin`, so that the approver can read it.
 */
static void on_payload_read(struct call *call)
{
    PbJob *job = ((PbApproval *)call->response)->job;
    enum operation operation = call->job->operation;
    const void *request =
        job != NULL ? operation_request_unpack(operation, job, call->arena) : NULL;

    if (job != NULL && operation != OPERATION_NONE && operation != OPERATION_COPY) {
        AUTO_FREE char *json = request != NULL ? json_encode(request) : string_copy("{}");

        job->stdin = arena_format(call->arena, "%s %s", call->job->metadata->operation, json);
        job->stdin_bytes = bytes_of(NULL, 0);
    }
    call_answer(call, call->response);
}

static void get_follow(struct call *call)
{
    uint32_t max_bytes = ((const PbGetApprovalRequest *)call->request)->max_bytes;

    if (!job_is_pending(call))
        return;
    call->response = approval_describe(call->job, call->arena);
    if (call->job->metadata->payload_bytes > (max_bytes != 0 ? max_bytes : CHUNK_BYTES_MAX))
        call_fail(call, ERROR_TOO_LARGE, "job", "max_bytes", "Ask again with a larger max_bytes");
    else
        call_read_store(call, payload_read, on_payload_read);
}

void get_approval_handle(struct call *call)
{
    call_find_job(call, ((const PbGetApprovalRequest *)call->request)->job_id, get_follow);
}

static const char *decision_hash_of(const struct call *call, const char *decider)
{
    const char *key = ((const PbDecideApprovalRequest *)call->request)->idempotency_key;
    const char *whole = arena_format(call->arena, "%s %zu %s %s", call_type_of(call->id)->name,
                                     strlen(decider), decider, key);

    if (text_is_empty(key))
        return "";
    return digest_of(bytes_of(whole, strlen(whole)), arena_take(call->arena, DIGEST_TEXT_SIZE));
}

static void decision_apply(struct call *call, bool is_granted)
{
    struct job *job = call->job;
    const char *decider = call_owner(call);
    const char *hash = decision_hash_of(call, decider);
    struct error error;

    if (job->metadata->approval != NULL && !text_is_empty(hash) &&
        text_equal(job->metadata->approval->decision_hash, hash)) {
        call_answer(call, approval_describe(job, call->arena));
        return;
    }
    if (principals_coincide(call->principal, job->metadata->principal)) {
        error_set(&error, ERROR_APPROVAL_SELF, job->id);
        call_deny(call, "safety.require_approval", &error);
        return;
    }
    if (!job_is_pending(call))
        return;

    PbAuditRecord *record = call_audit_record(call, NULL);
    record->summary = job->metadata->summary;
    audit_note(call->core->audit, record);
    if (is_granted)
        approval_grant(job, decider, hash);
    else
        approval_reject(job, decider, hash,
                        ((const PbDecideApprovalRequest *)call->request)->reason);
    call->response = approval_describe(job, call->arena);
    record_update(job, call_answer_when_stored, call);
}

static void grant_follow(struct call *call)
{
    decision_apply(call, true);
}

static void reject_follow(struct call *call)
{
    decision_apply(call, false);
}

void grant_approval_handle(struct call *call)
{
    call_find_job(call, CALL_TEXT(call, job_id), grant_follow);
}

void reject_approval_handle(struct call *call)
{
    call_find_job(call, CALL_TEXT(call, job_id), reject_follow);
}
