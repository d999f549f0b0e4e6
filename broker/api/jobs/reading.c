/* Handles the calls that read a job's output. They read by offset from the spool or from the job's
 * row, so a slow reader never slows a job. */
#include <sys/param.h>

#include "base/text.h"
#include "broker/api/jobs/handlers.h"
#include "broker/job/contents.h"
#include "broker/job/streams.h"
#include "broker/rpc/call_job.h"
#include "proto/model/result.h"

/* Stock NNG clients accept replies of 1 MiB. This leaves room for the rest of the message. */
#define REPLY_USUAL_BYTES CHUNK_BYTES_MAX
#define REPLY_BYTES_MAX (16 * MIB)

/* This is small, because each stream whose reader has stalled keeps one such message in memory. */
#define STREAMED_USUAL_BYTES (64 * KIB)
/* A byte that is not valid text takes four bytes in a result: three for U+FFFD in the text field,
 * and one in the bytes field. */
#define BINARY_GROWTH 4

/* Records how far a streaming call has come. */
struct cursor {
    PbReadRequest *position;
    const char *told_state; /* The job's state in the latest message. NULL before the first. */
    uint32_t told_process_id;
};

static size_t reply_budget(uint32_t max_bytes)
{
    return max_bytes != 0 ? MIN(max_bytes, REPLY_BYTES_MAX) : REPLY_USUAL_BYTES;
}

static void output_refuse(struct call *call, int status)
{
    struct error error;

    job_stream_explain(call->job, status, &error);
    call_refuse(call, &error);
}

static bool stream_has_more(const struct job *job, PbOffsets *offsets, enum stream stream)
{
    return *offsets_at(offsets, stream) < job->sizes[stream];
}

/* Streams share the budget, so that a flood on one does not hold back another. */
static int chunks_add(const struct job *job, PbProgress *progress, size_t *budget,
                      struct arena *arena)
{
    size_t sharers = 0;

    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        sharers += stream_has_more(job, progress->next, stream);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT && sharers > 0; stream++) {
        uint64_t *offset = offsets_at(progress->next, stream);
        Bytes data;

        if (!stream_has_more(job, progress->next, stream))
            continue;
        int status = job_stream_read(job, stream, *offset, MAX(*budget / sharers, MIN(*budget, 1)),
                                     arena, &data);
        sharers--;
        if (status < 0)
            return status;
        if (data.len > 0)
            ARENA_APPEND(arena, progress->chunks, progress->n_chunks,
                         chunk_new(arena, stream, *offset, data));
        *offset += data.len;
        *budget -= data.len;
    }
    return 0;
}

static bool progress_is_complete(const struct job *job, PbOffsets *next)
{
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        if (stream_has_more(job, next, stream))
            return false;
    return true;
}

static PbOffsets progress_start(const struct job *job, const PbReadRequest *request)
{
    bool has_restarted = request->attempt != 0 && request->attempt != job_output_attempt(job);
    PbOffsets from;

    protobuf_c_message_init(PB_OFFSETS, &from);
    if (request->offsets != NULL && !has_restarted)
        from = *request->offsets;
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        *offsets_at(&from, stream) = MAX(*offsets_at(&from, stream), job_stream_start(job, stream));
    for (enum stream stream = 0; stream <= STREAM_STDERR && request->tail_bytes != 0; stream++)
        *offsets_at(&from, stream) =
            MAX(*offsets_at(&from, stream),
                job->sizes[stream] - MIN(job->sizes[stream], request->tail_bytes));
    return from;
}

/* While the result is being written, there is no news yet. Waiting lets one answer carry both the
 * last output and the result. */
static bool progress_has_update(const struct job *job, const PbReadRequest *request)
{
    PbOffsets from = progress_start(job, request);

    return job->phase == PHASE_FINISHED || (job->has_begun_fetching && !request->result_only) ||
           (!request->result_only && job->phase != PHASE_FINISHING &&
            !progress_is_complete(job, &from));
}

/* The output of an operation is only for its own caller, and most of it only for its own call. */
static bool output_is_readable(const struct call *call)
{
    const struct job *job = call->job;

    return job->operation == OPERATION_NONE || (operation_type_of(job->operation)->is_streamed &&
                                                text_equal(job->owner, call_owner(call)));
}

/* Returns NULL if the call had to be refused. */
static PbProgress *progress_make(struct call *call, const PbReadRequest *request,
                                 struct arena *arena)
{
    struct job *job = call->job;
    PbProgress *progress = pb_progress_new(arena);
    PbOffsets from = progress_start(job, request);
    size_t budget = reply_budget(request->max_bytes);

    if (!request->result_only && !output_is_readable(call)) {
        call_fail(call, ERROR_CONTENTS_NOT_KEPT, job->id);
        return NULL;
    }
    progress->job_id = job->id;
    progress->state = job_state(job);
    progress->attempt = job_output_attempt(job);
    progress->process_id = job->metadata->process_id;
    progress->dropped = job_dropped(job, arena);
    progress->fetching = TAKE(job->has_begun_fetching, false);
    progress->next = arena_copy(arena, &from, sizeof(from));
    if (request->with_order && job->output_order.len > 0) {
        progress->order = message_unpack(arena, PB_OUTPUT_ORDER, job->output_order);
        budget -= MIN(budget / 2, job->output_order.len);
    }

    int status = request->result_only ? 0 : chunks_add(job, progress, &budget, arena);
    if (status < 0) {
        output_refuse(call, status);
        return NULL;
    }
    job_note_read(job, progress->next->stdout);
    if (job->phase != PHASE_FINISHED ||
        (!request->result_only && !progress_is_complete(job, progress->next)))
        return progress;

    /* A sandbox's contents are never sent in the same message as the result. When the reader comes
     * back for the result, we know that it has them all, and can remove them. */
    if (progress->n_chunks == 0 || (message_size(job->result) <= budget &&
                                    !operation_type_of(job->operation)->returns_contents))
        progress->result = job->result;
    if (progress->result != NULL && !request->result_only && !call->is_abandoned)
        contents_remove(job);
    return progress;
}

static void progress_follow(struct call *call, const PbReadRequest *request,
                            void (*resume)(struct call *call))
{
    if (!progress_has_update(call->job, request) && request->wait_ms != 0 && !call->has_timed_out) {
        call_park(call, &call->job->watchers, resume, MIN(request->wait_ms, CALL_WAIT_MAX_MS));
        return;
    }

    const PbProgress *progress = progress_make(call, request, call->arena);
    if (progress != NULL)
        call_answer(call, progress);
}

static void read_follow(struct call *call)
{
    call_attach(call);
    progress_follow(call, call->request, read_follow);
}

void read_handle(struct call *call)
{
    call_find_job(call, ((const PbReadRequest *)call->request)->job_id, read_follow);
}

void submit_follow(struct call *call)
{
    const PbJob *job = call->new_job;
    PbReadRequest request;

    protobuf_c_message_init(PB_READ_REQUEST, &request);
    request.wait_ms = job->wait_ms;
    request.max_bytes = job->max_bytes;
    call_attach(call);
    progress_follow(call, &request, submit_follow);
}

static void stream_resume(struct call *call);

/* Sends one message. Returns false if that answered the call, or parked it to wait for room. */
static bool stream_advance(struct call *call)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct cursor *cursor = call->state;
    const PbProgress *progress = progress_make(call, cursor->position, arena);

    if (progress == NULL)
        return false;
    if (progress->result != NULL) {
        call_answer(call, progress);
        return false;
    }
    *cursor->position->offsets = *progress->next;
    cursor->position->attempt = progress->attempt;
    cursor->told_state = progress->state;
    cursor->told_process_id = progress->process_id;
    if (call->origin.emit(call->origin.context, progress))
        return true;
    call_park(call, &call->broker->congested, stream_resume, CALL_WAIT_FOR_EVER);
    return false;
}

static void stream_resume(struct call *call)
{
    const struct cursor *cursor = call->state;
    struct job *job = call->job;

    call_attach(call);
    while (cursor->told_state == NULL || !text_equal(cursor->told_state, job_state(job)) ||
           cursor->position->attempt != job_output_attempt(job) ||
           cursor->told_process_id != job->metadata->process_id ||
           progress_has_update(job, cursor->position))
        if (!stream_advance(call))
            return;
    call_park(call, &job->watchers, stream_resume, CALL_WAIT_FOR_EVER);
}

static void stream_start(struct call *call, PbReadRequest *position)
{
    if (position->max_bytes == 0)
        position->max_bytes = STREAMED_USUAL_BYTES;
    if (position->offsets == NULL)
        position->offsets = pb_offsets_new(call->arena);
    CALL_SET_STATE(call, struct cursor, position);
    stream_resume(call);
}

/* On a listener that cannot stream, Stream behaves as Submit, and Watch as Read. */
void stream_follow(struct call *call)
{
    PbReadRequest *position = pb_read_request_new(call->arena);

    position->max_bytes = call->new_job->max_bytes;
    if (call->origin.emit != NULL)
        stream_start(call, position);
    else
        submit_follow(call);
}

static void watch_follow(struct call *call)
{
    if (call->origin.emit != NULL)
        stream_start(call, message_copy(call->arena, call->request));
    else
        read_follow(call);
}

void watch_handle(struct call *call)
{
    call_find_job(call, ((const PbReadRequest *)call->request)->job_id, watch_follow);
}

static int text_add(struct call *call, PbResult *result, enum stream stream, size_t allowance,
                    size_t *ret_used)
{
    Bytes data;
    uint64_t start = job_stream_start(call->job, stream);
    int status = job_stream_read(call->job, stream, start, allowance, call->arena, &data);
    if (status < 0)
        return status;

    if (start + data.len < call->job->sizes[stream])
        data.len = text_whole_length(data.data, data.len);
    bool is_text = text_is_valid(data.data, data.len);
    if (!is_text)
        data.len = MIN(data.len, allowance / BINARY_GROWTH);

    result_set_output(result, call->arena, stream, data);
    result->truncated |= start + data.len < call->job->sizes[stream];
    *ret_used = is_text ? data.len : data.len * BINARY_GROWTH;
    return 0;
}

static int output_add(struct call *call, PbResult *result, size_t budget)
{
    const uint64_t *sizes = call->job->sizes;
    /* Up to half of the budget is reserved for stderr. */
    size_t kept = MIN(budget / 2, sizes[STREAM_STDERR] * BINARY_GROWTH);
    size_t stdout_used = 0;
    size_t stderr_used = 0;
    int status = text_add(call, result, STREAM_STDOUT, budget - kept, &stdout_used);

    if (status == 0)
        status = text_add(call, result, STREAM_STDERR, budget - stdout_used, &stderr_used);
    if (status < 0)
        return status;

    Bytes fetched;
    size_t left = budget - stdout_used - stderr_used;
    status = job_stream_read(call->job, STREAM_FETCHED, 0, sizes[STREAM_FETCHED] <= left ? left : 0,
                             call->arena, &fetched);
    if (status == 0 && fetched.len == sizes[STREAM_FETCHED])
        result_set_fetched(result, call->arena, fetched);
    else
        result->truncated = true;
    return status;
}

static void run_answer(struct call *call)
{
    PbResult *result = message_copy(call->arena, call->job->result);
    size_t budget = reply_budget(((const PbJob *)call->request)->max_bytes);
    size_t left = budget - MIN(budget, message_size(result));
    /* A job with cases gets half the budget, because each case repeats its part of the output. */
    int status = output_add(call, result, result->n_cases > 0 ? left / 2 : left);

    if (status < 0) {
        output_refuse(call, status);
        return;
    }
    if (!result->truncated && !call->is_abandoned)
        contents_remove(call->job);
    call_answer(call, result);
}

void run_follow(struct call *call)
{
    struct job *job = call->job;

    call_attach(call);

    if (job->phase == PHASE_FINISHED)
        run_answer(call);
    else if (call->has_timed_out)
        call_fail(call, ERROR_JOB_STILL_RUNNING, job->id);
    else
        call_park(call, &job->watchers, run_follow, call_timeout_ms(call));
}
