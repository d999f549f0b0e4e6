/* A job that the gate has approved is written to the store, with its key and its audit record,
 * before anything else happens to it. */
#include "base/text.h"
#include "broker/jobs/calls.h"
#include "broker/jobs/lifecycle.h"
#include "broker/jobs/registry.h"
#include "broker/jobs/request.h"
#include "broker/jobs/tether.h"
#include "proto/result.h"

struct admission {
    struct call *call;
    void (*follow)(struct call *call);
    struct job *job;
    struct job_row row;
    PbAuditRecord *record;
    struct job_row earlier; /* Has an id if the key had been used. */
};

static PbTicket *ticket_make(const struct call *call, Bytes payload)
{
    const PbJob *job = call->request;
    PbTicket *ticket = pb_ticket_new(call->arena);

    ticket->principal = call->principal;
    ticket->needs = (PbNeeds *)call->petition.needs;
    ticket->id = job->id;
    /* The entries of all maps from text to text have one layout. */
    ticket->labels = (PbTicketLabelsEntry **)job->labels;
    ticket->n_labels = job->n_labels;
    ticket->summary = request_summarize(job, call->arena);
    ticket->batch = text_equal(job->priority, "batch");
    ticket->retries_left = job->retries;
    ticket->attached = job->attached || call->id == CALL_RUN;
    ticket->has_key = !text_is_empty(job->idempotency_key);
    ticket->stdin_open = job->stdin_open;
    ticket->upload_bytes = files_chunked_bytes(job->files, job->n_files);
    ticket->payload_bytes = payload.len;
    return ticket;
}

static int admission_write(struct database *database, void *context)
{
    struct admission *admission = context;
    PbAuditRecord *record = admission->record;

    admission->earlier.id = NULL;
    int status =
        database_job_insert(database, &admission->row, admission->call->arena, &admission->earlier);
    if (status < 0 && status != -EEXIST)
        return status;
    record->job_id = (char *)(status == 0 ? admission->row.id : admission->earlier.id);
    return database_audit_append(database, admission->row.created_ms, record);
}

static void repeat_answer(const struct admission *admission)
{
    struct call *call = admission->call;

    if (text_equal(admission->earlier.digest, admission->row.digest))
        registry_resolve(call, admission->earlier.id, admission->follow);
    else
        call_fail(call, ERROR_KEY_REUSED, admission->row.key);
}

static void on_written(void *context, int status)
{
    struct admission *admission = context;
    struct call *call = admission->call;
    AUTO(job_release) struct job *job = admission->job;

    if (status < 0 || admission->earlier.id != NULL) {
        lifecycle_discard(job);
        if (status < 0)
            call_fail(call, ERROR_STORE_UNAVAILABLE, "store");
        else
            repeat_answer(admission);
        return;
    }
    call->job = job_retain(job);
    lifecycle_admitted(job, admission->row.payload);
    if (call->is_abandoned)
        tether_lose(job);
    admission->follow(call);
}

static void row_make(struct admission *admission, Bytes payload)
{
    struct arena *arena = admission->call->arena;
    const char *key = ((const PbJob *)admission->call->request)->idempotency_key;

    admission->row = job_to_row(admission->job, arena);
    admission->row.payload = payload;
    if (!text_is_empty(key)) {
        admission->row.key = key;
        admission->row.digest = digest_of(payload, arena_take(arena, DIGEST_TEXT_SIZE));
    }
}

static void admit(struct call *call, void (*follow)(struct call *call))
{
    struct broker *broker = call->broker;
    struct admission *admission = arena_take(call->arena, sizeof(*admission));
    Bytes payload = request_repack(call->request, call->arena);
    PbTicket *ticket = ticket_make(call, payload);
    char id[IDENTIFIER_SIZE];
    struct error error;

    if (registry_budget_check(broker, 1, payload.len + ticket->upload_bytes, &error) < 0) {
        call_deny(call, "bounds", &error);
        return;
    }
    identifier_new('j', id);
    struct job *job = job_new(broker, id, ticket);
    job->grant = grant_copy(call->decision.grant, job->arena);
    job->tether = call->origin.connection;
    lifecycle_begin(job);

    admission->call = call;
    admission->follow = follow;
    admission->job = job;
    admission->record = call_audit_record(call, NULL);
    row_make(admission, payload);
    store_submit(broker->store, &(struct errand){admission_write, on_written, admission,
                                                 .is_durable = !ticket->attached});
}

void run_handle(struct call *call)
{
    const PbJob *job = call->request;

    /* Write needs the job's id, which Run gives only at the end. */
    if (job->stdin_open || files_chunked_bytes(job->files, job->n_files) > 0)
        call_fail(call, ERROR_INVALID_VALUE, job->stdin_open ? "stdin_open" : "chunked",
                  "cannot be used with Run", "Use Submit with 'attached', then Write and Read");
    else
        admit(call, run_follow);
}

void submit_handle(struct call *call)
{
    admit(call, submit_follow);
}
