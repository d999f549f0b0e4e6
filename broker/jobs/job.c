#include "broker/jobs/job.h"

#include <sys/param.h>

#include "authz/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/call.h"
#include "broker/cluster/cluster.h"
#include "broker/held/contents.h"
#include "broker/jobs/accounts.h"
#include "broker/pool/pool.h"
#include "proto/result.h"

/* A worker sends less than this before it waits for the store. */
#define UNSAVED_BYTES_MAX (8 * MIB)
#define DISCARDED_AT_ONCE_BYTES (256 * KIB)

static struct job *job_make(struct broker *broker, const char *id, struct arena *arena,
                            PbJobMetadata *metadata)
{
    struct job *job = memory_new(sizeof(*job));

    job->broker = broker;
    job->arena = arena;
    job->references = 1;
    job->metadata = metadata;
    job->owner = owner_of(metadata->principal, arena);
    job->created_ms = clock_calendar_ms();
    job->queued_us = clock_steady_us();
    text_copy(job->id, sizeof(job->id), id);
    TAILQ_INIT(&job->watchers);
    return job;
}

struct job *job_new(struct broker *broker, const char *id, const PbJobMetadata *metadata)
{
    struct arena *arena = arena_new();

    return job_make(broker, id, arena, message_copy(arena, metadata));
}

static void result_adopt(struct job *job, const struct job_row *row)
{
    job->phase = PHASE_FINISHED;
    job->is_spooled = row->is_spooled;
    job->has_expired = row->has_expired;
    job->sizes[STREAM_STDOUT] = job->result->stdout_size;
    job->sizes[STREAM_STDERR] = job->result->stderr_size;
    if (job->result->dropped != NULL) {
        job->sizes[STREAM_STDOUT] += job->result->dropped->stdout;
        job->sizes[STREAM_STDERR] += job->result->dropped->stderr;
    }
    job->sizes[STREAM_FETCHED] = files_chunked_bytes(job->result->files, job->result->n_files);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        job->output[stream] = bytes_copy(job->arena, row->output[stream]);
}

void job_adopt_result(struct job *job, const struct job_row *row)
{
    struct error error;

    job->result = message_unpack(job->arena, PB_RESULT, row->result);
    if (job->result == NULL) {
        error_set(&error, ERROR_OUTPUT_LOST, job->id, "its record is damaged");
        job->result = result_from_error(job->arena, &error);
    }
    result_adopt(job, row);
}

bool job_is_elsewhere(const struct job *job)
{
    return job->remote.is_one && job->phase != PHASE_FINISHED;
}

struct job *job_from_row(struct broker *broker, const struct job_row *row)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbJobMetadata *metadata = message_unpack(arena, PB_JOB_METADATA, row->metadata);
    bool is_finished = text_equal(row->state, STATE_FINISHED);
    PbResult *result = is_finished ? message_unpack(arena, PB_RESULT, row->result) : NULL;

    if (metadata == NULL || metadata->principal == NULL || metadata->needs == NULL ||
        (is_finished && result == NULL))
        return NULL;

    struct job *job = job_make(broker, row->id, TAKE_POINTER(arena), metadata);
    job->attempt = row->attempt;
    job->term = row->term;
    job->created_ms = row->created_ms;
    job->queued_us -= MAX(clock_calendar_ms() - row->created_ms, 0) * 1000;
    job->worker_is_embedded = row->worker_is_embedded;
    text_copy(job->worker_id, sizeof(job->worker_id), row->worker_id != NULL ? row->worker_id : "");
    job->result = result;
    if (is_finished)
        result_adopt(job, row);
    return job;
}

struct job *job_retain(struct job *job)
{
    job->references++;
    return job;
}

void job_release(struct job *job)
{
    if (job == NULL || --job->references > 0)
        return;
    loop_forget(&job->attachment_timer);
    loop_forget(&job->phase_timer);
    arena_free(job->arena);
    free(job);
}

bool job_awaits_approval(const struct job *job)
{
    const PbApprovalRecord *approval = job->metadata->approval;
    bool is_needed =
        job->grant != NULL ? grant_parameters(job->grant)->needs_approval : approval != NULL;

    return is_needed && (approval == NULL || !text_equal(approval->state, APPROVAL_GRANTED));
}

bool job_is_cleared(const struct job *job)
{
    return job->grant != NULL && !job->is_being_reauthorized && !job->is_caller_away &&
           !job_awaits_approval(job);
}

bool job_takes_slot(const struct job *job)
{
    return text_is_empty(job->metadata->sandbox_id);
}

bool job_is_within_quota(const struct job *job)
{
    uint32_t running_max = grant_parameters(job->grant)->quota.running_max;

    if (!pool_has_room_for_owner(job))
        return false;
    if (running_max == 0)
        return true;

    const PbOwnerUsage *elsewhere = cluster_usage_elsewhere(job->broker->cluster, job->owner);
    return job->account->running + (elsewhere != NULL ? elsewhere->running : 0) < running_max;
}

char *job_state(const struct job *job)
{
    if (job->phase == PHASE_FINISHED)
        return STATE_FINISHED;
    if (job->phase >= PHASE_RUNNING)
        return STATE_RUNNING;
    return job_awaits_approval(job) ? STATE_AWAITING_APPROVAL : STATE_QUEUED;
}

uint32_t job_output_attempt(const struct job *job)
{
    bool awaits_lease = job->worker == NULL && job->phase < PHASE_RUNNING;

    return MAX(job->attempt + awaits_lease, 1);
}

struct job_row job_to_row(const struct job *job, struct arena *arena)
{
    bool is_leased = job->worker != NULL;

    return (struct job_row){
        .id = job->id,
        .owner = job->owner,
        .state = is_leased ? STATE_RUNNING : job_state(job),
        .worker_id = is_leased ? arena_string(arena, job->worker_id) : NULL,
        .worker_is_embedded = is_leased && job->worker_is_embedded,
        .attempt = job->attempt,
        .owner_broker = job->broker != NULL ? cluster_own_id(job->broker->cluster) : "",
        .term = job->term,
        .sandbox_id = job_takes_slot(job) ? NULL : job->metadata->sandbox_id,
        .created_ms = job->created_ms,
        .metadata = message_pack(arena, job->metadata),
    };
}

PbJobStatus *job_to_status(const struct job *job, struct arena *arena)
{
    PbJobStatus *status = pb_job_status_new(arena);

    status->job_id = arena_string(arena, job->id);
    status->id = arena_string(arena, job->metadata->id);
    status->state = job_state(job);
    status->owner = arena_string(arena, job->owner);
    status->summary = arena_string(arena, job->metadata->summary);
    status->created_at = clock_format(job->created_ms, arena_take(arena, CLOCK_TEXT_SIZE));
    if (job->phase == PHASE_FINISHED)
        status->result = message_copy(arena, job->result);
    return status;
}

uint64_t job_output_size(const struct job *job)
{
    uint64_t total = 0;

    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        total += job->sizes[stream];
    return total;
}

void job_output_expire(struct job *job)
{
    if (job->is_spooled)
        spool_remove(&job->broker->spool, job->id, 0, OUTPUT_STREAM_COUNT);
    job->is_spooled = false;
    job->has_expired = true;
    memset(job->output, 0, sizeof(job->output));
}

int job_stream_explain(const struct job *job, int status, struct error *error)
{
    bool is_removed = job->has_expired || (status == -ENOENT && job->phase == PHASE_FINISHED);

    if (is_removed && contents_are_output(job->metadata))
        return error_set(error, ERROR_CONTENTS_NOT_KEPT, job->id);
    if (is_removed)
        return error_set(error, ERROR_OUTPUT_EXPIRED, job->id);
    return error_set(error, ERROR_OUTPUT_LOST, job->id, strerror(-status));
}

int job_stream_read(const struct job *job, enum stream stream, uint64_t offset, size_t size_max,
                    struct arena *arena, Bytes *ret_data)
{
    size_t size = offset < job->sizes[stream] ? MIN(job->sizes[stream] - offset, size_max) : 0;

    if (size == 0) {
        *ret_data = bytes_of("", 0);
        return 0;
    }
    if (job->is_spooled || stream >= OUTPUT_STREAM_COUNT)
        return spool_read(&job->broker->spool, job->id, stream, offset, size, arena, ret_data);
    if (offset + size > job->output[stream].len)
        return -ENODATA;
    *ret_data = bytes_of(job->output[stream].data + offset, size);
    return 0;
}

uint64_t job_stream_start(const struct job *job, enum stream stream)
{
    uint64_t kept_max = job->metadata->log_bytes_max;

    if (kept_max == 0 || stream > STREAM_STDERR)
        return 0;
    return MAX(job->skipped[stream], job->sizes[stream] - MIN(job->sizes[stream], kept_max));
}

PbOffsets *job_dropped(const struct job *job, struct arena *arena)
{
    if (job_stream_start(job, STREAM_STDOUT) + job_stream_start(job, STREAM_STDERR) == 0)
        return NULL;

    PbOffsets *dropped = pb_offsets_new(arena);
    dropped->stdout = job_stream_start(job, STREAM_STDOUT);
    dropped->stderr = job_stream_start(job, STREAM_STDERR);
    return dropped;
}

/* Under a shared store, the spool also holds what has yet to be saved there. */
static void dropped_discard(const struct job *job, enum stream stream, uint64_t added_bytes)
{
    uint64_t lag_bytes = job->broker->cluster != NULL ? UNSAVED_BYTES_MAX : 0;
    uint64_t end = MAX(job_stream_start(job, stream), lag_bytes) - lag_bytes;

    if (end % DISCARDED_AT_ONCE_BYTES < added_bytes && end >= DISCARDED_AT_ONCE_BYTES)
        spool_discard(&job->broker->spool, job->id, stream, end);
}

int job_stream_append(struct job *job, enum stream stream, uint64_t offset, Bytes data)
{
    uint64_t size = job->sizes[stream];

    if (offset > size)
        return -ESPIPE;
    if (size - offset >= data.len)
        return 0;

    /* The rest of the reserve is for the store, so that results can still be written. */
    if (!job->broker->settings.is_private &&
        spool_room(&job->broker->spool) < job->broker->authority.policy->bounds.reserve_bytes / 2)
        return -ENOSPC;

    Bytes fresh = bytes_of(data.data + (size - offset), data.len - (size - offset));
    job->is_spooled |= stream < OUTPUT_STREAM_COUNT;
    int status = spool_write(&job->broker->spool, job->id, stream, size, fresh);
    if (status < 0)
        return status;
    job->sizes[stream] += fresh.len;
    dropped_discard(job, stream, fresh.len);
    return 0;
}

void job_wake(struct job *job)
{
    job_retain(job);
    calls_wake(&job->watchers);
    job_release(job);
}
