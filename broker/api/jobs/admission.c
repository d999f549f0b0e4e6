/* Admits a new job. Once the gate has allowed it, the job is written to the store with its
 * idempotency key and its audit record, before anything else happens to it. */
#include <sys/param.h>

#include "authz/needs.h"
#include "authz/policy/delegation.h"
#include "authz/policy/languages.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/api/jobs/handlers.h"
#include "broker/api/jobs/image_lookup.h"
#include "broker/core/audit.h"
#include "broker/core/embedded.h"
#include "broker/core/retention.h"
#include "broker/held/admission.h"
#include "broker/job/accounts.h"
#include "broker/job/command.h"
#include "broker/job/judges.h"
#include "broker/job/registry.h"
#include "broker/job/request.h"
#include "broker/rpc/call_job.h"
#include "broker/scheduler/approval.h"
#include "broker/scheduler/lifecycle.h"
#include "broker/store/sql/engine.h"
#include "broker/store/tables/audit.h"
#include "broker/store/tables/blobs.h"
#include "broker/store/tables/job_index.h"
#include "proto/model/job.h"
#include "proto/model/result.h"

#define FOLLOWERS_MAX 16

struct admission {
    struct call *call;
    struct job *job;
    int64_t counted_at_ms; /* When it was counted as a start, or 0 if it was not. */
    struct error *quota_error;
    struct job_row row;
    const PbJobMetadata *metadata;
    PbAuditRecord *record;
    /* The job that already has this idempotency key. Its id is NULL if there is none. */
    struct job_row earlier;
    const char *missing_blob; /* The digest of a blob that the job names and the store lacks. */
};

static struct sandbox_request sandbox_request_of(const struct call *call)
{
    return (struct sandbox_request){call->arena,
                                    call->principal,
                                    CALL_TEXT(call, sandbox),
                                    call->operation,
                                    call->new_job,
                                    call->operation == OPERATION_ACQUIRE ? call->request : NULL,
                                    call->operation == OPERATION_FORK
                                        ? ((const PbForkRequest *)call->request)->settings
                                        : NULL};
}

int admission_prepare_held(struct call *call, struct error *error)
{
    struct sandbox_request request = sandbox_request_of(call);

    return sandbox_apply_settings(&call->broker->sandboxes, &request, call->remote_settings,
                                  &call->authz_request.needs, error);
}

int admission_check_image(const struct call *call, struct error *error)
{
    const PbJob *job = call->new_job;

    if ((job->image_user || job->image_command) && text_is_empty(call->authz_request.needs->image))
        return error_set(error, ERROR_INVALID_VALUE,
                         job->image_user ? "image_user" : "image_command",
                         "goes only with an image", "Name an image, or leave it out");
    if (!text_is_empty(job->user) && !text_equal(job->user, job->login) &&
        text_is_empty(call->authz_request.needs->image))
        return error_set(error, ERROR_INVALID_VALUE, "user", "goes only with an image",
                         "Name an image, or leave it out: other sandboxes have only one user");
    return 0;
}

/* Replaces an alias by its language's name. */
static int language_resolve(struct call *call, char **name, struct error *error)
{
    const struct policy *policy = call->core->authority.policy;
    const PbLanguage *language = languages_find(policy, *name);

    if (language != NULL)
        *name = arena_string(call->arena, language->name);
    return language != NULL || text_is_empty(*name) ? 0 : languages_refuse(policy, *name, error);
}

int job_prepare(struct call *call, struct error *error)
{
    PbJob *job = call->new_job = call->request;
    const struct policy *policy = call->core->authority.policy;

    if (language_resolve(call, &job->language, error) < 0 ||
        (job->checker != NULL && language_resolve(call, &job->checker->language, error) < 0) ||
        (job->interactor != NULL &&
         language_resolve(call, &job->interactor->language, error) < 0) ||
        request_validate(job, &policy->bounds, error) < 0 ||
        judges_validate(job, policy, error) < 0)
        return -EINVAL;
    if (!job_has_program(job))
        call->operation = OPERATION_COPY;
    if (text_is_empty(job->sandbox))
        call->authz_request.needs = needs_of(job, policy, call->arena);
    else if (admission_prepare_held(call, error) < 0)
        return -EINVAL;
    return admission_check_image(call, error);
}

const char *job_summarize(const struct call *call)
{
    return request_summarize(call->request, call->arena);
}

static PbJobMetadata *job_metadata_make(const struct call *call, Bytes payload)
{
    const PbJob *job = call->new_job;
    PbJobMetadata *metadata = pb_job_metadata_new(call->arena);

    metadata->principal = call->principal;
    metadata->needs = (PbNeeds *)call->authz_request.needs;
    metadata->id = job->id;
    /* All protobuf-c maps from string to string have the same entry layout, so this cast is
     * safe. */
    metadata->labels = (PbJobMetadataLabelsEntry **)job->labels;
    metadata->n_labels = job->n_labels;
    metadata->summary = call_audit_record(call, NULL)->summary;
    metadata->operation = (char *)operation_type_of(call->operation)->name;
    metadata->has_terminal = job->tty != NULL;
    metadata->batch = text_equal(job->priority, "batch");
    metadata->retries_left = job->retries;
    if (call->origin.answer_by_ms != 0)
        metadata->answer_within_ms =
            (uint32_t)MAX(call->origin.answer_by_ms - clock_steady_ms(), 1);
    metadata->attached = job->attached || call->method->attaches;
    metadata->has_key = !text_is_empty(job->idempotency_key);
    metadata->stdin_open = job->stdin_open;
    metadata->inline_stdin_bytes = call->operation == OPERATION_NONE ? job_stdin(job).len : 0;
    metadata->language = job->language;
    metadata->upload_bytes = job_chunked_bytes(job);
    metadata->payload_bytes = payload.len;
    if (job->background && call->operation == OPERATION_NONE)
        metadata->log_bytes_max = grant_parameters(call->decision.grant)->limits.output_kib * KIB;
    if (grant_parameters(call->decision.grant)->needs_approval)
        metadata->approval = approval_new(call->core, call->arena);
    return metadata;
}

/* Marks the job's blobs as used, so that they are kept for it. */
static int blobs_keep(struct database *database, struct admission *admission)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list digests = job_blobs(admission->call->new_job, arena);
    int status = 0;

    admission->missing_blob = NULL;
    for (size_t i = 0; status == 0 && i < digests.count; i++) {
        struct blob_row row = {admission->row.owner, digests.items[i], admission->row.created_ms};

        status = database_blob_use(database, &row);
        if (status == -ENOENT || (status == 0 && row.received < row.size)) {
            admission->missing_blob = digests.items[i];
            return 0;
        }
    }
    return status;
}

static int admission_write(struct database *database, void *context)
{
    struct admission *admission = context;
    PbAuditRecord *record = admission->record;

    admission->earlier.id = NULL;
    int status = blobs_keep(database, admission);
    if (status < 0 || admission->missing_blob != NULL)
        return status;

    status =
        database_job_insert(database, &admission->row, admission->call->arena, &admission->earlier);
    if (status == 0)
        status = database_job_index(database, admission->row.id, admission->metadata);
    if (status < 0 && status != -EEXIST)
        return status;
    record->job_id = (char *)(status == 0 ? admission->row.id : admission->earlier.id);
    return database_audit_append(database, admission->row.created_ms, record);
}

/* Each waiting call holds its whole request in memory, and no other bound counts that. */
static bool job_has_many_followers(const struct job *job)
{
    const struct waiter *waiter = job != NULL ? TAILQ_FIRST(&job->watchers) : NULL;
    size_t count = 0;

    for (; waiter != NULL; waiter = TAILQ_NEXT(waiter, link))
        count += call_of_waiter(waiter)->new_job != NULL;
    return count >= FOLLOWERS_MAX;
}

static void repeat_answer(const struct admission *admission)
{
    struct call *call = admission->call;

    if (job_has_many_followers(
            registry_find(&call->broker->scheduler.registry, admission->earlier.id)))
        call_fail(call, ERROR_OVERLOADED, "calls with one idempotency key");
    else if (text_equal(admission->earlier.digest, admission->row.digest))
        call_find_job(call, admission->earlier.id, call_follow_job);
    else
        call_fail(call, ERROR_KEY_REUSED, admission->row.key);
}

static void on_written(void *context, int status)
{
    struct admission *admission = context;
    struct call *call = admission->call;
    AUTO(job_release) struct job *job = admission->job;

    if (status == 0)
        retention_count_audit(call->core->retention, admission->record);
    if (status < 0 || admission->earlier.id != NULL || admission->missing_blob != NULL) {
        if (admission->counted_at_ms != 0)
            account_uncount_start(job->account, admission->counted_at_ms);
        lifecycle_discard(job);
        if (status == -ENOTCONN)
            core_notify(call->core, EVENT_WRITE_IN_DOUBT, NULL);
        if (status < 0)
            call_fail_store(call);
        else if (admission->missing_blob != NULL)
            call_fail(call, ERROR_BLOB_NOT_FOUND, admission->missing_blob);
        else
            repeat_answer(admission);
        return;
    }
    call->job = job_retain(job);
    lifecycle_admitted(job, admission->row.payload);
    if (call->is_abandoned)
        job_reattach(call->broker, job);
    call_follow_job(call);
}

static void row_add_key(struct job_row *row, const struct call *call, Bytes payload)
{
    const char *key = call->new_job->idempotency_key;

    if (text_is_empty(key))
        return;
    row->key = key;
    /* A caller that makes its files again before it repeats a call still means the same job. */
    if (call->new_job->n_files > 0)
        payload = request_repack_without_times(call->new_job, call->arena);
    row->digest = digest_of(payload, arena_take(call->arena, DIGEST_TEXT_SIZE));
    /* The digest includes the operation, because two operations can have identical request
     * bytes. */
    if (call->operation != OPERATION_NONE)
        row->digest = arena_format(call->arena, "%s %s", row->digest,
                                   operation_type_of(call->operation)->name);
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
        call_deny(call, call->decision.rule, admission->quota_error);
        return;
    }

    PbAuditRecord *record = call_audit_record(call, NULL);
    record->job_id = (char *)admission->earlier.id;
    record->rule = "idempotency_key";
    audit_note(call->core->audit, record);
    repeat_answer(admission);
}

void admission_refuse(struct call *call, const struct error *quota_error)
{
    struct admission *admission = arena_take(call->arena, sizeof(*admission));

    admission->call = call;
    admission->quota_error = arena_copy(call->arena, quota_error, sizeof(*quota_error));
    admission->row.owner = call_owner(call);
    row_add_key(&admission->row, call, request_repack(call->new_job, call->arena));
    if (admission->row.key == NULL)
        call_deny(call, call->decision.rule, quota_error);
    else
        store_submit(call->core->store,
                     &(struct store_operation){earlier_read, on_earlier_read, admission});
}

/* A private broker has only its own workers, and nobody who could approve a job. */
static bool job_could_run(const struct broker *broker, const struct grant_parameters *parameters)
{
    return !broker->core.settings.is_private ||
           (!parameters->needs_approval &&
            embedded_serves(broker->embedded, parameters->environment.name));
}

static void admission_submit(struct call *call, PbJobMetadata *metadata, Bytes payload)
{
    struct admission *admission = arena_take(call->arena, sizeof(*admission));
    char id[IDENTIFIER_SIZE];
    Bytes command = {0};

    if (call->operation == OPERATION_NONE)
        command = command_pack(call->new_job, &grant_parameters(call->decision.grant)->limits,
                               call->arena);
    metadata->command_bytes = (uint32_t)command.len;
    identifier_new('j', id);
    struct job *job = job_new(call->core, id, metadata);
    job->grant = grant_copy(call->decision.grant, job->arena);
    job->attachment = call->origin.connection;
    lifecycle_begin(&call->broker->scheduler, job);
    if (!metadata->needs->has_no_program) {
        admission->counted_at_ms = clock_steady_ms();
        account_count_start(job->account, admission->counted_at_ms);
    }

    admission->call = call;
    admission->job = job;
    admission->record = call_audit_record(call, NULL);
    admission->row = job_to_row(job, call->arena);
    admission->row.payload = payload;
    admission->row.command = command;
    admission->metadata = metadata;
    row_add_key(&admission->row, call, payload);
    store_submit(call->core->store,
                 &(struct store_operation){admission_write, on_written, admission,
                                           .is_durable = !metadata->attached});
}

/* RemoveFile is allowed even when the disk is low, since it is how callers free space. */
static int budget_check(const struct call *call, uint64_t bytes, struct error *error)
{
    int status = registry_budget_check(&call->broker->scheduler.registry, 1, bytes, error);

    return status < 0 && call->operation == OPERATION_REMOVE_FILE && error_is(error, ERROR_DISK_LOW)
               ? 0
               : status;
}

static void job_admit(struct call *call)
{
    Bytes payload = request_repack(call->new_job, call->arena);
    PbJobMetadata *metadata = job_metadata_make(call, payload);
    struct sandbox_request request = sandbox_request_of(call);
    bool is_held = !text_is_empty(call->new_job->sandbox);
    struct error error;

    if (is_held && call->core->settings.is_private && !call->core->settings.holds_sandboxes) {
        call_fail(call, ERROR_BROKER_NOT_RUNNING, call->core->settings.named_state_path);
    } else if (!job_could_run(call->broker, grant_parameters(call->decision.grant))) {
        call_fail(call, ERROR_SERVER_REQUIRED, metadata->needs->profile);
    } else if (image_lookup_apply(call, metadata, &error) < 0) {
        call->decision.rule = "quota";
        admission_refuse(call, &error);
    } else if (budget_check(call, payload.len + metadata->upload_bytes, &error) < 0) {
        call->decision.rule = "bounds";
        admission_refuse(call, &error);
    } else if (is_held && sandbox_admit(&call->broker->sandboxes, &request, call->decision.grant,
                                        metadata, &error) < 0) {
        call->decision.rule = "sandbox";
        admission_refuse(call, &error);
    } else {
        admission_submit(call, metadata, payload);
    }
}

void submit_handle(struct call *call)
{
    if (!image_lookup_start(call))
        job_admit(call);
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
