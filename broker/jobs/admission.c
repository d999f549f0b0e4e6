/* A job that the gate has approved is written to the store, with its key and its audit record,
 * before anything else happens to it. */
#include <sys/param.h>

#include "authz/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/audit.h"
#include "broker/cluster/cluster.h"
#include "broker/embedded.h"
#include "broker/held/calls.h"
#include "broker/held/placement.h"
#include "broker/jobs/accounts.h"
#include "broker/jobs/approval.h"
#include "broker/jobs/attachment.h"
#include "broker/jobs/calls.h"
#include "broker/jobs/lifecycle.h"
#include "broker/jobs/registry.h"
#include "broker/jobs/request.h"
#include "broker/store/engine.h"
#include "broker/store/retention.h"
#include "proto/job.h"
#include "proto/result.h"

#define FOLLOWERS_MAX 16

struct admission {
    struct call *call;
    struct job *job;
    int64_t counted_at_ms; /* 0 unless it counts against a quota of starts. */
    struct error *shortage;
    struct job_row row;
    PbAuditRecord *record;
    struct job_row earlier; /* Has an id if the key had been used. */
};

static PbJobMetadata *job_metadata_make(const struct call *call, Bytes payload)
{
    const PbJob *job = call->work;
    PbJobMetadata *metadata = pb_job_metadata_new(call->arena);

    metadata->principal = call->principal;
    metadata->needs = (PbNeeds *)call->authz_request.needs;
    metadata->id = job->id;
    /* The entries of all maps from text to text have one layout. */
    metadata->labels = (PbJobMetadataLabelsEntry **)job->labels;
    metadata->n_labels = job->n_labels;
    metadata->summary = call_audit_record(call, NULL)->summary;
    metadata->operation = text_or_empty(call->operation);
    metadata->has_terminal = job->tty != NULL;
    metadata->batch = text_equal(job->priority, "batch");
    metadata->retries_left = job->retries;
    if (call->origin.answer_by_ms != 0)
        metadata->answer_within_ms =
            (uint32_t)MAX(call->origin.answer_by_ms - clock_steady_ms(), 1);
    metadata->attached = job->attached || call->id == CALL_RUN || call->id == CALL_STREAM;
    metadata->has_key = !text_is_empty(job->idempotency_key);
    metadata->stdin_open = job->stdin_open;
    metadata->inline_stdin_bytes =
        call->operation == NULL ? bytes_or_text(job->stdin_bytes, job->stdin).len : 0;
    metadata->language = job->language;
    metadata->upload_bytes = job_chunked_bytes(job);
    metadata->payload_bytes = payload.len;
    if (job->background && call->operation == NULL)
        metadata->log_bytes_max = grant_parameters(call->decision.grant)->limits.output_kib * KIB;
    if (grant_parameters(call->decision.grant)->needs_approval)
        metadata->approval = approval_new(call->broker, call->arena);
    return metadata;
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

static void call_follow(struct call *call)
{
    if (call->origin.is_forwarded && call_starts_program(call))
        forwarded_call_name_job(call);
    else if (call->id == CALL_RUN)
        run_follow(call);
    else if (call->id == CALL_STREAM)
        stream_follow(call);
    else if (call->id == CALL_SUBMIT || call->id == CALL_CONNECT)
        submit_follow(call);
    else
        operation_follow(call);
}

void admission_follow(struct call *call, const char *job_id)
{
    registry_resolve(call, job_id, call_follow);
}

/* Each holds its whole request, which no other bound counts. */
static bool job_has_many_followers(const struct job *job)
{
    const struct call *call = job != NULL ? TAILQ_FIRST(&job->watchers) : NULL;
    size_t count = 0;

    for (; call != NULL; call = TAILQ_NEXT(call, parked_link))
        count += call->work != NULL;
    return count >= FOLLOWERS_MAX;
}

static void repeat_answer(const struct admission *admission)
{
    struct call *call = admission->call;

    if (job_has_many_followers(registry_find(call->broker, admission->earlier.id)))
        call_fail(call, ERROR_OVERLOADED, "calls with one idempotency key");
    else if (text_equal(admission->earlier.digest, admission->row.digest))
        admission_follow(call, admission->earlier.id);
    else
        call_fail(call, ERROR_KEY_REUSED, admission->row.key);
}

static void on_written(void *context, int status)
{
    struct admission *admission = context;
    struct call *call = admission->call;
    AUTO(job_release) struct job *job = admission->job;

    if (status == 0)
        retention_count_audit(call->broker->retention, admission->record);
    if (status < 0 || admission->earlier.id != NULL) {
        if (admission->counted_at_ms != 0)
            account_uncount_start(job->account, admission->counted_at_ms);
        lifecycle_discard(job);
        if (status == -ENOTCONN)
            cluster_doubt(call->broker->cluster);
        if (status < 0)
            call_fail(call, ERROR_STORE_UNAVAILABLE, "store");
        else
            repeat_answer(admission);
        return;
    }
    call->job = job_retain(job);
    lifecycle_admitted(job, admission->row.payload);
    if (call->is_abandoned)
        attachment_lose(job);
    call_follow(call);
}

static void row_add_key(struct job_row *row, const struct call *call, Bytes payload)
{
    const char *key = call->work->idempotency_key;

    if (text_is_empty(key))
        return;
    row->key = key;
    row->digest = digest_of(payload, arena_take(call->arena, DIGEST_TEXT_SIZE));
    /* Two operations can have requests with the same bytes. */
    if (call->operation != NULL)
        row->digest = arena_format(call->arena, "%s %s", row->digest, call->operation);
}

static int earlier_read(struct database *database, void *context)
{
    struct admission *admission = context;
    int status = database_job_find_key(database, &admission->row, admission->call->arena,
                                       &admission->earlier);

    return status == -ENOENT ? 0 : status;
}

static void on_earlier_read(void *context, int status)
{
    const struct admission *admission = context;
    struct call *call = admission->call;

    if (status < 0 || admission->earlier.id == NULL) {
        call_deny(call, call->decision.rule, admission->shortage);
        return;
    }

    PbAuditRecord *record = call_audit_record(call, NULL);
    record->job_id = (char *)admission->earlier.id;
    record->rule = "idempotency_key";
    audit_note(call->broker->audit, record);
    repeat_answer(admission);
}

void admission_turn_away(struct call *call, const struct error *shortage)
{
    struct admission *admission = arena_take(call->arena, sizeof(*admission));

    admission->call = call;
    admission->shortage = arena_copy(call->arena, shortage, sizeof(*shortage));
    admission->row.owner = owner_of(call->principal, call->arena);
    row_add_key(&admission->row, call, request_repack(call->work, call->arena));
    if (admission->row.key == NULL)
        call_deny(call, call->decision.rule, shortage);
    else
        store_submit(call->broker->store,
                     &(struct store_operation){earlier_read, on_earlier_read, admission});
}

/* A private broker has only its own workers, and nobody to approve. */
static bool job_could_run(const struct broker *broker, const struct grant_parameters *parameters)
{
    return !broker->settings.is_private ||
           (!parameters->needs_approval &&
            embedded_serves(broker->embedded, parameters->environment.name));
}

static void admission_submit(struct call *call, const PbJobMetadata *metadata, Bytes payload)
{
    struct admission *admission = arena_take(call->arena, sizeof(*admission));
    char id[IDENTIFIER_SIZE];

    identifier_new('j', id);
    struct job *job = job_new(call->broker, id, metadata);
    job->grant = grant_copy(call->decision.grant, job->arena);
    job->attachment = call->origin.connection;
    lifecycle_begin(job);
    if (grant_parameters(job->grant)->quota.counts_starts) {
        admission->counted_at_ms = clock_steady_ms();
        account_count_start(job->account, admission->counted_at_ms);
    }

    admission->call = call;
    admission->job = job;
    admission->record = call_audit_record(call, NULL);
    admission->row = job_to_row(job, call->arena);
    admission->row.payload = payload;
    row_add_key(&admission->row, call, payload);
    store_submit(call->broker->store,
                 &(struct store_operation){admission_write, on_written, admission,
                                           .is_durable = !metadata->attached});
}

/* A full disk must not keep anyone from freeing some of it. */
static int budget_check(const struct call *call, uint64_t bytes, struct error *error)
{
    int status = registry_budget_check(call->broker, 1, bytes, error);

    return status < 0 && call->id == CALL_REMOVE_FILE && error_is(error, ERROR_DISK_LOW) ? 0
                                                                                         : status;
}

void submit_handle(struct call *call)
{
    Bytes payload = request_repack(call->work, call->arena);
    PbJobMetadata *metadata = job_metadata_make(call, payload);
    struct error error;

    bool is_held = !text_is_empty(call->work->sandbox);

    if (is_held && call->broker->settings.is_private && !call->broker->settings.holds_sandboxes) {
        call_fail(call, ERROR_BROKER_NOT_RUNNING, call->broker->settings.named_state_path);
    } else if (!job_could_run(call->broker, grant_parameters(call->decision.grant))) {
        call_fail(call, ERROR_SERVER_REQUIRED, metadata->needs->profile);
    } else if (budget_check(call, payload.len + metadata->upload_bytes, &error) < 0) {
        call->decision.rule = "bounds";
        admission_turn_away(call, &error);
    } else if (is_held && placement_admit(call, metadata, &error) < 0) {
        call->decision.rule = "sandbox";
        admission_turn_away(call, &error);
    } else {
        admission_submit(call, metadata, payload);
    }
}

void run_handle(struct call *call)
{
    const PbJob *job = call->request;

    /* Write needs the job's id, which Run gives only at the end. */
    if (job->stdin_open || job_chunked_bytes(job) > 0)
        call_fail(call, ERROR_INVALID_VALUE, job->stdin_open ? "stdin_open" : "chunked",
                  "cannot be used with Run", "Use Submit with 'attached', then Write and Read");
    else
        submit_handle(call);
}
