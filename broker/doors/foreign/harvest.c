#include "broker/doors/foreign/harvest.h"

#include "base/clock.h"
#include "base/text.h"
#include "proto/result.h"

#define RETRY_PAUSE_MS 250
#define RETRIES_IF_LOST 2
/* How long before the deadline a job should end, for its result to arrive in time. */
#define DELIVERY_MS 3000
#define OUTPUT_BYTES_MAX (64 * MIB)

struct harvest {
    struct exchange *exchange;
    struct harvest_order order;
    struct event *deadline;
    int64_t deadline_ms; /* On the steady clock; 0 until the request has been read. */
    struct event *pause;
    struct evbuffer *streams[OUTPUT_STREAM_COUNT];
    struct evbuffer *interleaved;
    size_t output_bytes;
    uint32_t attempt; /* 0 until the job has been admitted. */
    bool needs_body;
};

char *error_words(const struct error *error, struct arena *arena)
{
    return arena_format(arena, "%s %s", error->message, error->resolution);
}

static void harvest_free(void *context)
{
    struct harvest *harvest = context;

    loop_forget(&harvest->deadline);
    loop_forget(&harvest->pause);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        visitor_buffer_free(harvest->streams[stream]);
    visitor_buffer_free(harvest->interleaved);
    harvest->exchange->release = NULL;
}

static void harvest_end(struct harvest *harvest, struct harvest_outcome outcome)
{
    call_abandon(&harvest->exchange->call);
    harvest_free(harvest);
    outcome.was_admitted = harvest->attempt != 0;
    harvest->order.on_done(harvest->order.context, &outcome);
}

static void harvest_fail(struct harvest *harvest, const struct error *error)
{
    harvest_end(harvest, (struct harvest_outcome){.error = error, .is_late = error->retryable});
}

static void on_deadline(int fd, short what, void *context)
{
    struct harvest *harvest = context;
    struct error error;

    if (harvest->output_bytes > OUTPUT_BYTES_MAX)
        error_set(&error, ERROR_TOO_LARGE, "output", "64MiB", "Have the program write less");
    else
        error_set(&error, ERROR_OVERLOADED, "the time that this request may wait");
    harvest_fail(harvest, &error);
}

static int job_decode(void *context, Bytes body, const MessageType *type, struct arena *arena,
                      void *ret_request, struct error *error)
{
    struct harvest *harvest = context;
    PbJob *job = pb_job_new(arena);

    job->limits = pb_limits_new(arena);
    job->compile_limits = pb_limits_new(arena);
    job->retries = RETRIES_IF_LOST;
    if (harvest->order.job_make(harvest->order.context, arena, job, error) < 0)
        return -EINVAL;

    harvest->needs_body = job->probe;
    if (harvest->deadline_ms == 0) {
        int64_t wait_ms =
            harvest->order.slack_ms + job->limits->wall_ms + job->compile_limits->wall_ms;

        harvest->deadline_ms = clock_steady_ms() + wait_ms;
        timer_start(harvest->deadline, wait_ms);
    }
    harvest->exchange->call->origin.answer_by_ms = harvest->deadline_ms - DELIVERY_MS;
    *(PbJob **)ret_request = job;
    return 0;
}

static void output_forget(struct harvest *harvest)
{
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        evbuffer_drain(harvest->streams[stream], SIZE_MAX);
    evbuffer_drain(harvest->interleaved, SIZE_MAX);
    harvest->output_bytes = 0;
}

static bool on_progress(void *context, const void *response)
{
    struct harvest *harvest = context;
    const PbProgress *progress = response;

    if (!harvest->needs_body)
        exchange_drop_body(harvest->exchange);
    if (TAKE(harvest->attempt, progress->attempt) != progress->attempt)
        output_forget(harvest);
    for (size_t i = 0; i < progress->n_chunks; i++) {
        Bytes data = progress->chunks[i]->data;
        enum stream stream = STREAM_STDOUT;

        stream_parse_output(progress->chunks[i]->stream, &stream);
        evbuffer_add(harvest->streams[stream], data.data, data.len);
        if (stream != STREAM_FETCHED)
            evbuffer_add(harvest->interleaved, data.data, data.len);
        harvest->output_bytes += data.len;
    }
    if (harvest->output_bytes <= OUTPUT_BYTES_MAX)
        return true;
    timer_start(harvest->deadline, 0);
    return false;
}

static Bytes buffer_take(struct evbuffer *buffer, struct arena *arena)
{
    size_t size = evbuffer_get_length(buffer);
    Bytes bytes = bytes_of(arena_take_raw(arena, size + 1), size);

    evbuffer_remove(buffer, bytes.data, size);
    return bytes;
}

static void result_deliver(struct harvest *harvest, const PbResult *bare)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbResult *result = message_copy(arena, bare);
    struct error error;

    if (!result_is_judged(result)) {
        if (result->error != NULL)
            error_from_message(&error, result->error);
        else
            error_set(&error, ERROR_JOB_CANCELLED, result->job_id);
        harvest_fail(harvest, &error);
        return;
    }

    Bytes both = buffer_take(harvest->interleaved, arena);
    result_set_output(result, arena, STREAM_STDOUT,
                      buffer_take(harvest->streams[STREAM_STDOUT], arena));
    result_set_output(result, arena, STREAM_STDERR,
                      buffer_take(harvest->streams[STREAM_STDERR], arena));
    result_set_fetched(result, buffer_take(harvest->streams[STREAM_FETCHED], arena));
    harvest_end(harvest, (struct harvest_outcome){
                             result, .interleaved = text_from_bytes(arena, both.data, both.len)});
}

static void on_answer(void *context, const void *response, const struct error *error)
{
    struct harvest *harvest = context;

    if (error == NULL) {
        on_progress(harvest, response);
        result_deliver(harvest, ((const PbProgress *)response)->result);
    } else if (error->retryable && harvest->attempt == 0 &&
               evtimer_pending(harvest->deadline, NULL)) {
        timer_start(harvest->pause, RETRY_PAUSE_MS);
    } else {
        harvest_fail(harvest, error);
    }
}

static void on_try(int fd, short what, void *context)
{
    struct harvest *harvest = context;
    struct origin origin = {
        .answer = on_answer,
        .emit = on_progress,
        .decode = job_decode,
        .context = harvest,
        .body_bytes_max = FOREIGN_BODY_BYTES_MAX,
    };

    exchange_call(harvest->exchange, origin, call_type_of(CALL_STREAM)->name,
                  exchange_body(harvest->exchange));
}

void harvest_start(struct exchange *exchange, const struct harvest_order *order)
{
    struct harvest *harvest = arena_take(exchange->arena, sizeof(*harvest));
    struct visitor *visitor = &exchange->link->visitor;

    harvest->exchange = exchange;
    harvest->order = *order;
    harvest->deadline = timer_new(exchange->broker->loop, on_deadline, harvest);
    harvest->pause = timer_new(exchange->broker->loop, on_try, harvest);
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        harvest->streams[stream] = visitor_buffer_new(visitor);
    harvest->interleaved = visitor_buffer_new(visitor);
    exchange->release = harvest_free;
    exchange->context = harvest;
    on_try(-1, 0, harvest);
}
