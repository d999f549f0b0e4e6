/* Seeing the jobs that wait for a second person, and deciding on them. */
#include "authz/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/admin/calls.h"
#include "broker/audit.h"
#include "broker/held/calls.h"
#include "broker/jobs/approval.h"
#include "broker/jobs/job.h"
#include "broker/jobs/record.h"
#include "broker/jobs/registry.h"
#include "broker/store/engine.h"

#define PAGE_SIZE 500

/* A call that waits for the store. */
struct store_operation_for_call {
    struct call *call;
    PbApproval *approval;
    Bytes payload;
    PbListApprovalsResponse *page;
};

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

/* On the store's thread. The job lasts only for this call, so the approval is copied. */
static bool row_list(void *context, const struct job_row *row)
{
    const struct store_operation_for_call *operation = context;
    struct arena *arena = operation->call->arena;
    PbListApprovalsResponse *page = operation->page;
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

static int page_read(struct database *database, void *context)
{
    struct store_operation_for_call *operation = context;
    const PbListApprovalsRequest *request = operation->call->request;

    operation->page = pb_list_approvals_response_new(operation->call->arena);
    return database_jobs_walk_awaiting(database, request->page_token, PAGE_SIZE * 2, row_list,
                                       operation);
}

static void on_page_read(void *context, int status)
{
    const struct store_operation_for_call *operation = context;

    if (status < 0)
        call_fail(operation->call, ERROR_STORE_UNAVAILABLE, "store");
    else
        call_answer(operation->call, operation->page);
}

void list_approvals_handle(struct call *call)
{
    struct store_operation_for_call *operation = arena_take(call->arena, sizeof(*operation));

    operation->call = call;
    store_submit(call->broker->store,
                 &(struct store_operation){page_read, on_page_read, operation});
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

static int payload_read(struct database *database, void *context)
{
    struct store_operation_for_call *operation = context;

    return database_job_payload(database, operation->approval->job_id, operation->call->arena,
                                &operation->payload);
}

static void on_stored(void *context, int status)
{
    struct store_operation_for_call *operation = context;
    struct call *call = operation->call;

    if (status == 0 && call->id == CALL_GET_APPROVAL)
        operation->approval->job = message_unpack(call->arena, PB_JOB, operation->payload);
    if (operation->approval->job != NULL)
        operation_reveal(call->job->metadata->operation, operation->approval->job, call->arena);
    if (status < 0)
        call_fail(call, ERROR_STORE_UNAVAILABLE, "store");
    else
        call_answer(call, operation->approval);
}

static struct store_operation_for_call *store_operation_new(struct call *call)
{
    struct store_operation_for_call *operation = arena_take(call->arena, sizeof(*operation));

    operation->call = call;
    operation->approval = approval_describe(call->job, call->arena);
    return operation;
}

static void get_follow(struct call *call)
{
    uint32_t max_bytes = ((const PbGetApprovalRequest *)call->request)->max_bytes;

    if (!job_is_pending(call))
        return;
    if (call->job->metadata->payload_bytes > (max_bytes != 0 ? max_bytes : CHUNK_BYTES_MAX))
        call_fail(call, ERROR_TOO_LARGE, "job", "max_bytes", "Ask again with a larger max_bytes");
    else
        store_submit(call->broker->store,
                     &(struct store_operation){payload_read, on_stored, store_operation_new(call)});
}

void get_approval_handle(struct call *call)
{
    registry_resolve(call, ((const PbGetApprovalRequest *)call->request)->job_id, get_follow);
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

static void decide_follow(struct call *call)
{
    struct job *job = call->job;
    const char *decider = owner_of(call->principal, call->arena);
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
    audit_note(call->broker->audit, record);
    if (call->id == CALL_GRANT_APPROVAL)
        approval_grant(job, decider, hash);
    else
        approval_reject(job, decider, hash,
                        ((const PbDecideApprovalRequest *)call->request)->reason);
    record_update(job, on_stored, store_operation_new(call));
}

void decide_approval_handle(struct call *call)
{
    registry_resolve(call, ((const PbDecideApprovalRequest *)call->request)->job_id, decide_follow);
}
