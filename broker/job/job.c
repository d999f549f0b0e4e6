#include "broker/job/job.h"

#include <sys/param.h>

#include "authz/policy/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/core/audit.h"
#include "proto/model/result.h"

static struct job *job_make(struct core *core, const char *id, struct arena *arena,
                            PbJobMetadata *metadata)
{
    struct job *job = memory_new(sizeof(*job));

    job->core = core;
    job->arena = arena;
    job->references = 1;
    job->metadata = metadata;
    job->operation = operation_parse(metadata->operation);
    job->owner_broker = "";
    job->owner = owner_of(metadata->principal, arena);
    job->created_ms = clock_calendar_ms();
    job->queued_us = clock_steady_us();
    text_copy(job->id, sizeof(job->id), id);
    TAILQ_INIT(&job->watchers);
    TAILQ_INIT(&job->held_back);
    return job;
}

struct job *job_new(struct core *core, const char *id, const PbJobMetadata *metadata)
{
    struct arena *arena = arena_new();

    return job_make(core, id, arena, message_copy(arena, metadata));
}

void job_set_output_order(struct job *job, Bytes packed)
{
    free(job->output_order.data);
    job->output_order = bytes_of(NULL, 0);
    if (packed.len > 0)
        job->output_order =
            bytes_of(memcpy(memory_new(packed.len), packed.data, packed.len), packed.len);
}

static void result_adopt(struct job *job, const struct job_row *row)
{
    job_set_phase(job, PHASE_FINISHED);
    job->is_spooled = row->is_spooled;
    job->has_expired = row->has_expired;
    job_set_output_order(job, row->output_order);
    job->sizes[STREAM_STDOUT] = job->result->stdout_size;
    job->sizes[STREAM_STDERR] = job->result->stderr_size;
    if (job->result->dropped != NULL) {
        job->sizes[STREAM_STDOUT] += job->result->dropped->stdout;
        job->sizes[STREAM_STDERR] += job->result->dropped->stderr;
    }
    job->sizes[STREAM_FETCHED] = result_fetched_bytes(job->result);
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

static bool phase_is_waiting(enum phase phase)
{
    return phase > PHASE_ADMITTING && phase < PHASE_LEASING;
}

bool phase_may_follow(enum phase next, enum phase previous)
{
    if (next == PHASE_FINISHED)
        return previous >= PHASE_FINISHING;
    if (next == PHASE_FINISHING)
        return previous < PHASE_FINISHING;
    if (next == PHASE_RUNNING)
        return previous == PHASE_ADMITTING || previous == PHASE_LEASING;
    if (previous == PHASE_RUNNING)
        return next == PHASE_BLOCKED;
    return (phase_is_waiting(next) || next == PHASE_LEASING) && previous < PHASE_RUNNING;
}

void job_set_phase(struct job *job, enum phase phase)
{
    assert(job->registry == NULL || phase_may_follow(phase, job->phase));
    job->phase = phase;
    loop_forget(&job->phase_timer);
}

bool job_is_remote(const struct job *job)
{
    return job->registry == NULL && job->phase != PHASE_FINISHED;
}

struct job *job_from_row(struct core *core, const struct job_row *row)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbJobMetadata *metadata = message_unpack(arena, PB_JOB_METADATA, row->metadata);
    bool is_finished = text_equal(row->state, STATE_FINISHED);
    PbResult *result = is_finished ? message_unpack(arena, PB_RESULT, row->result) : NULL;

    if (metadata == NULL || metadata->principal == NULL || metadata->needs == NULL ||
        (is_finished && result == NULL))
        return NULL;

    struct job *job = job_make(core, row->id, TAKE_POINTER(arena), metadata);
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
    free(job->output_order.data);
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

bool job_may_start(const struct job *job)
{
    return job->grant != NULL && !job->is_being_reauthorized && !job->is_caller_away &&
           !job_awaits_approval(job);
}

bool job_takes_slot(const struct job *job)
{
    return text_is_empty(job->metadata->sandbox_id);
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
        .owner_broker = job->core->coordinator.broker_id,
        .term = job->term,
        .sandbox_id = job_takes_slot(job) ? NULL : job->metadata->sandbox_id,
        .created_ms = job->created_ms,
        .metadata = message_pack(arena, job->metadata),
        .output_order = bytes_copy(arena, job->output_order),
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
    status->process_id = job->metadata->process_id;
    status->operation = arena_string(arena, job->metadata->operation);
    status->profile = arena_string(arena, job->metadata->needs->profile);
    if (job->phase == PHASE_RUNNING)
        status->worker_id = arena_string(arena, job->worker_id);
    for (size_t i = 0; i < job->metadata->n_labels; i++)
        message_map_put(status, "labels", arena_string(arena, job->metadata->labels[i]->key),
                        arena_string(arena, job->metadata->labels[i]->value), arena);
    status->created_at = clock_format(job->created_ms, arena_take(arena, CLOCK_TEXT_SIZE));
    if (job->phase == PHASE_FINISHED)
        status->result = message_copy(arena, job->result);
    return status;
}

void job_audit(const struct job *job, const char *event_name, const struct decision *decision,
               const struct error *refusal)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbAuditRecord *record =
        audit_describe(job->core, job->metadata->principal, decision, refusal, arena);

    record->method = (char *)event_name;
    record->job_id = (char *)job->id;
    record->summary = job->metadata->summary;
    audit_note(job->core->audit, record);
}

void job_note_read(struct job *job, uint64_t stdout_offset)
{
    if (stdout_offset <= job->stdout_taken)
        return;
    job->stdout_taken = stdout_offset;
    wait_queue_wake(&job->held_back);
}

void job_wake(struct job *job)
{
    job_retain(job);
    wait_queue_wake(&job->watchers);
    job_release(job);
}
