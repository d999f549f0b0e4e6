/* Handles the calls by which a worker pulls a job's input, and sends its output and its result. */
#include <sys/param.h>

#include "base/text.h"
#include "broker/api/workers/handlers.h"
#include "broker/core/audit.h"
#include "broker/held/lifecycle.h"
#include "broker/held/recheck.h"
#include "broker/job/record.h"
#include "broker/job/streams.h"
#include "broker/pool/matching.h"
#include "broker/pool/pool.h"
#include "broker/scheduler/leases.h"
#include "broker/scheduler/lifecycle.h"
#include "broker/store/tables/blobs.h"
#include "proto/model/result.h"

/* Output up to this size is kept in the job's row, if it all arrives with the result. */
#define INLINE_BYTES_MAX (32 * KIB)
#define UNREAD_BYTES_MAX (4 * MIB)

/* Sets call->job to the running job whose lease `hold` names, or else refuses the call. */
static bool lease_accept(struct call *call, const PbHold *hold)
{
    struct job *job = lease_find(&call->broker->scheduler, hold);

    /* The job may still be the worker's at another broker. Registering again brings it here. */
    if (hold != NULL &&
        !call->broker->router.has_taken_over(caller_as_connected_worker(call, hold->worker_id))) {
        call_fail(call, ERROR_WORKER_UNKNOWN, hold->worker_id);
        return false;
    }
    if (hold == NULL || job == NULL) {
        call_fail(call, ERROR_LEASE_STALE, hold != NULL ? hold->job_id : "");
        return false;
    }
    /* The worker must keep the job until the result is stored. Otherwise, a broker that restarted
     * would think that the job had never reached the worker, and would run it again. */
    if (job->phase != PHASE_RUNNING) {
        call_fail_store(call);
        return false;
    }
    if (caller_as_worker(call, hold->worker_id) == NULL) {
        call_fail(call, ERROR_WORKER_UNKNOWN, hold->worker_id);
        return false;
    }
    if (call->job == NULL)
        call->job = job_retain(job);
    return true;
}

static void pull_answer(struct call *call, enum stream stream)
{
    const PbPullRequest *request = call->request;
    AUTO(job_release) struct job *job = job_retain(call->job);
    PbPullResponse *response = pb_pull_response_new(call->arena);
    int status = job_stream_read(job, stream, request->offset,
                                 request->max_bytes != 0 ? MIN(request->max_bytes, CHUNK_BYTES_MAX)
                                                         : CHUNK_BYTES_MAX,
                                 call->arena, &response->data);

    if (status < 0 || request->offset > job->sizes[stream]) {
        call_fail(call, ERROR_OUTPUT_LOST, job->id, "its input is missing from the spool");
        return;
    }
    uint64_t end = request->offset + response->data.len;
    response->closed =
        end == job->sizes[stream] && (stream == STREAM_FILES || !job->metadata->stdin_open);
    call_answer(call, response);

    if (stream == STREAM_STDIN && end > job->stdin_taken) {
        job->stdin_taken = end;
        job_wake(job);
    }
}

static int blob_load(struct database *database, struct call *call)
{
    const PbPullRequest *request = call->request;
    PbPullResponse *response = pb_pull_response_new(call->arena);
    struct blob_row row = {call->job->owner, request->digest};

    int status = database_blob_read(database, &row, request->offset, call->arena, &response->data);
    response->closed = request->offset + response->data.len == row.size;
    call->response = status == 0 ? response : NULL;
    return status == -ENOENT ? 0 : status;
}

static void on_blob_loaded(struct call *call)
{
    if (call->response != NULL)
        call_answer(call, call->response);
    else
        call_fail(call, ERROR_BLOB_NOT_FOUND, ((const PbPullRequest *)call->request)->digest);
}

/* While it waits for input, this runs again each time that the job changes. */
void pull_handle(struct call *call)
{
    const PbPullRequest *request = call->request;
    enum stream stream;

    if (stream_parse_input(request->stream, &stream) < 0) {
        call_fail(call, ERROR_INVALID_VALUE, "stream", "is not an input stream",
                  "Use stdin or files");
        return;
    }
    if (!lease_accept(call, request->hold))
        return;

    struct job *job = call->job;
    if (!text_is_empty(request->digest))
        call_read_store(call, blob_load, on_blob_loaded);
    else if (stream == STREAM_STDIN && job->metadata->stdin_open &&
             request->offset == job->sizes[stream] && !call->has_timed_out)
        call_park(call, &job->watchers, pull_handle, WORKER_POLL_MS);
    else
        pull_answer(call, stream);
}

static int chunk_store(struct job *job, const PbChunk *chunk)
{
    enum stream stream;

    if (stream_parse_output(chunk->stream, &stream) < 0)
        return -EPROTO;
    /* The worker applies the job's own output limit. This check is the bound for any job. */
    if (chunk->offset + chunk->data.len > GIB &&
        (job->metadata->log_bytes_max == 0 || stream == STREAM_FETCHED))
        return -EFBIG;
    return job_stream_append(job, stream, chunk->offset, chunk->data);
}

/* If output cannot be stored, the job ends with an error. Later output is acknowledged but
 * dropped. */
static PbOffsets *chunks_store(struct job *job, PbChunk **chunks, size_t count, struct arena *arena)
{
    PbOffsets *stored = pb_offsets_new(arena);
    enum stream stream;
    struct error error;

    for (size_t i = 0; i < count; i++) {
        int status = job->has_lost_output ? 0 : chunk_store(job, chunks[i]);
        if (status < 0) {
            error_set(&error, ERROR_OUTPUT_LOST, job->id, strerror(-status));
            job->has_lost_output = true;
            lifecycle_stop(job, &error);
            job->imposed_result = result_from_error(job->arena, &error);
        }
        if (stream_parse_output(chunks[i]->stream, &stream) == 0)
            *offsets_at(stored, stream) = chunks[i]->offset + chunks[i]->data.len;
    }
    for (stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        *offsets_at(stored, stream) = MAX(*offsets_at(stored, stream), job->sizes[stream]);
    return stored;
}

static void order_store(struct job *job, const PbOutputOrder *order)
{
    if (order == NULL || order->n_switches > OUTPUT_SWITCHES_MAX)
        return;

    AUTO_ARENA struct arena *arena = arena_new();
    job_set_output_order(job, message_pack(arena, order));
}

static bool chunks_leave_gap(const struct job *job, const PbAppendRequest *request)
{
    enum stream stream;

    for (size_t i = 0; i < request->n_chunks; i++)
        if (stream_parse_output(request->chunks[i]->stream, &stream) == 0 &&
            request->chunks[i]->offset > job->sizes[stream])
            return !job->has_lost_output;
    return false;
}

/* A forwarded connection goes at its reader's pace, so that a reader who stalls cannot fill the
 * disk. That is possible only if the reader is at this broker. */
static bool output_is_held_back(const struct job *job)
{
    return job->operation == OPERATION_CONNECT && job->attachment != 0 &&
           !job->metadata->cancelled &&
           job->sizes[STREAM_STDOUT] >= job->stdout_taken + UNREAD_BYTES_MAX;
}

/* While it is held back, this runs again each time that the reader moves on. */
void append_handle(struct call *call)
{
    const PbAppendRequest *request = call->request;

    if (!lease_accept(call, request->hold))
        return;

    if (output_is_held_back(call->job)) {
        if (call->has_timed_out)
            call_fail(call, ERROR_OVERLOADED, "a connection's unread output");
        else
            call_park(call, &call->job->held_back, append_handle, WORKER_POLL_MS);
        return;
    }
    if (request->is_ahead && chunks_leave_gap(call->job, request)) {
        call_fail(call, ERROR_STORE_UNAVAILABLE, "spool");
        return;
    }

    AUTO(job_release) struct job *job = job_retain(call->job);
    call->response = chunks_store(job, request->chunks, request->n_chunks, call->arena);
    order_store(job, request->order);
    if (TAKE(job->metadata->process_id, request->process_id) != request->process_id) {
        record_update(job, NULL, NULL);
        sandbox_renew_pause(&call->broker->sandboxes, job);
    }
    record_output(job, call_answer_when_stored, call);
    job_wake(job);
}

/* Keeps the chunks in the job's row, if they are the whole of a small output. Otherwise it returns
 * false and changes nothing. */
static bool chunks_inline(struct job *job, PbChunk **chunks, size_t count)
{
    Bytes output[OUTPUT_STREAM_COUNT] = {0};
    enum stream stream;
    size_t total = 0;

    for (size_t i = 0; i < count; i++) {
        if (stream_parse_output(chunks[i]->stream, &stream) < 0 || chunks[i]->offset != 0)
            return false;
        output[stream] = chunks[i]->data;
        total += chunks[i]->data.len;
    }
    if (job->is_spooled || total > INLINE_BYTES_MAX)
        return false;

    for (stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        job->output[stream] = bytes_copy(job->arena, output[stream]);
        job->sizes[stream] = output[stream].len;
    }
    return true;
}

static void denials_audit(const struct job *job, const PbResult *result)
{
    for (size_t i = 0; i < MIN(result->n_network_denied, NETWORK_DENIALS_MAX); i++) {
        AUTO_ARENA struct arena *arena = arena_new();
        const PbNetworkDenial *denial = result->network_denied[i];
        struct decision decision = {
            .rule = arena_format(arena, "profiles.%s.network", job->metadata->needs->profile)};
        struct error error;

        error_set(&error, ERROR_NETWORK_UNLISTED, denial->host);
        PbAuditRecord *record =
            audit_describe(job->core, job->metadata->principal, &decision, &error, arena);
        record->method = "network";
        record->job_id = (char *)job->id;
        record->summary = text_shorten(
            arena, arena_format(arena, "%s:%u", denial->host, denial->port), SUMMARY_BYTES_MAX);
        record->count = MAX(denial->count, 1);
        audit_note(job->core->audit, record);
    }
}

/* The output sizes that the worker reports must match what we stored. If not, the job ends with an
 * error, so output is never lost silently. */
static void result_accept(struct job *job, const PbResult *result)
{
    bool is_whole = result->stdout_size == (uint32_t)job->sizes[STREAM_STDOUT] &&
                    result->stderr_size == (uint32_t)job->sizes[STREAM_STDERR] &&
                    result_fetched_bytes(result) <= job->sizes[STREAM_FETCHED];
    struct error error;

    if (!is_whole && job->imposed_result == NULL) {
        error_set(&error, ERROR_OUTPUT_LOST, job->id, "part of it is missing from the spool");
        job->imposed_result = result_from_error(job->arena, &error);
    }
    lifecycle_finish(job, result);
}

/* This runs after the result has been stored, and after the lease of any job that took over the
 * slot. So the answer can carry the order to start that job. */
static void on_finish_settled(void *context, int status)
{
    struct call *call = context;
    const PbHold *hold = ((const PbFinishRequest *)call->request)->hold;
    struct worker *worker = pool_find(&call->broker->scheduler.pool, hold->worker_id);

    if (worker != NULL && worker->finishes_unanswered > 0)
        worker->finishes_unanswered--;
    if (lease_find(&call->broker->scheduler, hold) != NULL ||
        (job_is_remote(call->job) && call->job->phase == PHASE_RUNNING))
        call_fail_store(call);
    else if (worker != NULL && worker->connection == call->origin.connection)
        call_answer(call, worker_collect(worker, call->arena));
    else
        call_answer(call, pb_orders_new(call->arena));
    if (worker != NULL && worker->outbox_count > 0)
        wait_queue_wake(&worker->pollers);
}

/* Whether the job failed for want of its language, and another worker may have that. A job that was
 * approved is not tried again, because an approval is for one run. */
static bool language_is_elsewhere(const struct job *job, const PbResult *result)
{
    struct error error;

    if (result->error == NULL)
        return false;
    error_from_message(&error, result->error);
    return error_is(&error, ERROR_LANGUAGE_MISSING) && matching_note_lack(job) &&
           job->metadata->approval == NULL;
}

static enum interruption interruption_of(const struct job *job, const PbFinishRequest *request)
{
    /* A job in a held sandbox may already have changed files, so it counts as lost, not as handed
     * back. */
    if (request->result != NULL || !job_takes_slot(job))
        return INTERRUPTION_LOST;
    return request->never_started ? INTERRUPTION_NEVER_STARTED : INTERRUPTION_HANDED_BACK;
}

/* The image gets the name that the gate granted, whatever the worker says. */
static void image_accept(struct job *job, PbImage *image)
{
    const PbImageTarget *target = job->metadata->target;

    if (image == NULL || target == NULL || !image_digest_is_valid(image->digest))
        return;
    image->name = target->name;
    worker_images_add(&job->worker->images, image);
    if (!text_is_empty(target->registry) && text_starts_with(image->manifest, target->registry))
        job->stored_image = message_copy(job->arena, image);
    core_notify(job->core, EVENT_WORKERS_CHANGED, NULL);
}

void finish_handle(struct call *call)
{
    const PbFinishRequest *request = call->request;

    if (!lease_accept(call, request->hold))
        return;

    struct job *job = call->job;
    const PbResult *result = request->result;
    bool is_lost = result != NULL && text_equal(result->verdict, VERDICT_LOST);

    job->worker->finishes_unanswered++;
    if (result != NULL)
        denials_audit(job, result);
    if (result != NULL && result->left_processes)
        recheck_note_leftovers(&call->broker->sandboxes, job);
    /* Only a worker that is stopping hands a job back, and it must not be given the job again. */
    if (result == NULL)
        job->worker->slots = 0;
    if (result != NULL && language_is_elsewhere(job, result)) {
        lifecycle_interrupt(job, INTERRUPTION_NEVER_STARTED, "its worker lacks its language");
    } else if (result == NULL || (is_lost && job->metadata->retries_left > 0)) {
        lifecycle_interrupt(job, interruption_of(job, request), "its worker stopped");
    } else {
        if (!chunks_inline(job, request->chunks, request->n_chunks))
            chunks_store(job, request->chunks, request->n_chunks, call->arena);
        job->metadata->process_id = request->process_id;
        order_store(job, request->order);
        image_accept(job, request->image);
        result_accept(job, result);
    }
    store_submit(call->core->store, &(struct store_operation){NULL, on_finish_settled, call});
}
