#include "workers/task/task.h"

#include <event2/buffer.h>

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "authz/policy/guard.h"
#include "base/file.h"
#include "base/packet.h"
#include "base/text.h"
#include "proto/codec/wire.h"
#include "workers/io/capture.h"
#include "workers/io/input_stream.h"
#include "workers/task/building.h"
#include "workers/task/judging.h"
#include "workers/task/pipeline.h"
#include "workers/task/provision.h"
#include "workers/task/session_queue.h"
#include "workers/task/stage.h"

/* Small output waits this long, so that a short job sends it with its result in one message. */
#define LINGER_MS 10
/* Each message is a commit at the broker, and a job's many short cases should share a few. */
#define CASES_LINGER_MS 200
#define LINGER_BYTES (64 * KIB)
#define RETRY_MS 100

static void task_deliver(struct task *task);

static void deliveries_abandon(struct task *task)
{
    channel_abandon(&task->deliveries[0]);
    channel_abandon(&task->deliveries[1]);
}

static void task_free(struct task *task)
{
    TAILQ_REMOVE(&task->worker->tasks, task, link);
    deliveries_abandon(task);
    loop_forget(&task->timer);
    loop_forget(&task->next_stage);
    stage_clear(task);
    judging_end(task);
    provision_end(task);
    pipeline_done(task->pipeline);
    capture_free(task->capture);
    evbuffer_free(task->prefetched);
    arena_free(task->arena);
}

static void task_retire(struct task *task)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const struct task_events *events = &task->worker->events;
    const PbHold *hold = message_copy(arena, task->hold);

    task_free(task);
    events->on_dropped(events->context, hold);
}

/* A failed call is retried if that may help. Any other error means that the task is no longer
 * ours. */
static void delivery_failed(struct task *task, const struct error *error)
{
    const struct task_events *events = &task->worker->events;

    deliveries_abandon(task);
    if (error->retryable) {
        task->is_process_id_new = task->process_id != 0;
        timer_start(task->timer, RETRY_MS);
        events->on_call_failed(events->context);
    } else {
        task_stop(task, TASK_STOP_ABANDON);
    }
}

static void on_appended(void *context, void *response, const struct error *error)
{
    struct task *task = context;

    if (error != NULL) {
        delivery_failed(task, error);
        return;
    }
    capture_acknowledge(task->capture, response);
    task_deliver(task);
}

static void on_finished(void *context, void *response, const struct error *error)
{
    struct task *task = context;
    struct worker *worker = task->worker;

    if (error != NULL) {
        delivery_failed(task, error);
        return;
    }
    task_free(task);
    worker->events.on_finished(worker->events.context, response);
}

/* Sends the unsent output, or the result once the job has ended and little output is left. */
static void task_deliver(struct task *task)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct channel *channel = task->worker->channel;
    struct channel_call **slot = &task->deliveries[task->deliveries[0] != NULL];
    bool is_ahead = task->deliveries[0] != NULL || task->deliveries[1] != NULL;

    if (*slot != NULL || task->stop == TASK_STOP_ABANDON ||
        (is_ahead && capture_unsent_bytes(task->capture) < CHUNK_BYTES_MAX))
        return;
    if (!is_ahead)
        capture_rewind(task->capture);
    event_del(task->timer);

    size_t unstored = capture_unstored_bytes(task->capture);
    if (!task->is_running && !is_ahead && unstored <= CHUNK_BYTES_MAX) {
        PbFinishRequest *request = pb_finish_request_new(arena);

        request->hold = task->hold;
        request->result = task->result;
        request->image = task->made_image;
        request->process_id = task->process_id;
        request->never_started = task->result == NULL && !task->has_started;
        request->order = capture_order(task->capture, arena);
        request->n_chunks = capture_chunks(task->capture, arena, &request->chunks);
        channel_call(channel, CALL_FINISH, request, on_finished, task, slot);
    } else if (TAKE(task->is_process_id_new, false) || unstored > 0) {
        PbAppendRequest *request = pb_append_request_new(arena);

        request->hold = task->hold;
        request->is_ahead = is_ahead;
        request->process_id = task->process_id;
        request->order = capture_order(task->capture, arena);
        request->n_chunks = capture_chunks(task->capture, arena, &request->chunks);
        channel_call(channel, CALL_APPEND, request, on_appended, task, slot);
    }
}

static void on_timer(int fd, short what, void *context)
{
    task_deliver(context);
}

static void on_output(void *context)
{
    struct task *task = context;

    if (capture_overflowed(task->capture))
        task_stop(task, TASK_STOP_OUTPUT_LIMIT);
    task_deliver_soon(task);
}

void task_deliver_soon(struct task *task)
{
    bool has_cases = task->job != NULL && task->job->n_cases > 0;

    if (task->is_interactive || capture_unstored_bytes(task->capture) >= LINGER_BYTES)
        task_deliver(task);
    else if (!evtimer_pending(task->timer, NULL))
        timer_start(task->timer, has_cases ? CASES_LINGER_MS : LINGER_MS);
}

static void on_input_refused(void *context, const struct error *error)
{
    struct task *task = context;

    if (error_is(error, ERROR_BLOB_NOT_FOUND))
        task->fault = *error;
    else
        error_set(&task->fault, ERROR_WORKER_LOST, task->hold->job_id,
                  "its input could not be read");
    task_stop(task, TASK_STOP_FAULT);
}

struct input_stream_settings task_input_settings(struct task *task, enum stream stream)
{
    return (struct input_stream_settings){task->worker->loop,
                                          task->worker->channel,
                                          task->hold,
                                          stream,
                                          .on_refused = on_input_refused,
                                          .context = task};
}

void task_conclude(struct task *task)
{
    task->is_running = false;
    provision_end(task);
    session_queue_advance(task);
    if (task->stop == TASK_STOP_ABANDON) {
        task_retire(task);
        return;
    }

    if (task->result != NULL) {
        task->result->stdout_size = (uint32_t)capture_size(task->capture, STREAM_STDOUT);
        task->result->stderr_size = (uint32_t)capture_size(task->capture, STREAM_STDERR);
    }
    task_deliver(task);
}

void task_start(struct worker *worker, const PbHold *hold, const PbAssignment *assignment)
{
    struct arena *arena = arena_new();
    struct task *task = arena_take(arena, sizeof(*task));

    task->worker = worker;
    task->arena = arena;
    task->hold = message_copy(arena, hold);
    task->capture = capture_new(worker->loop, &(struct capture_settings){on_output, task});
    task->timer = timer_new(worker->loop, on_timer, task);
    task->prefetched = memory_require(evbuffer_new());
    task->stdin_file_fd = -1;
    for (enum run_stream stream = 0; stream < RUN_STREAM_COUNT; stream++)
        task->run.fds[stream] = -1;
    TAILQ_INSERT_TAIL(&worker->tasks, task, link);

    if (worker->is_draining)
        task_deliver(task);
    else
        stages_begin(task, assignment);
}

struct capture *task_capture(const struct task *task)
{
    return task->compiler_capture != NULL ? task->compiler_capture : task->capture;
}

struct task *task_find(const struct worker *worker, const PbHold *hold)
{
    struct task *task;

    TAILQ_FOREACH (task, &worker->tasks, link)
        if (task->hold->attempt == hold->attempt && text_equal(task->hold->job_id, hold->job_id))
            return task;
    return NULL;
}

void task_signal(struct task *task, int signal)
{
    if (!task->is_running || task->stop != TASK_STOP_NONE)
        return;
    run_signal(&task->run, signal);
    scheduler_note_signal(&task->entry);
}

void task_resize(struct task *task, const PbTerminal *size)
{
    if (task->is_running)
        run_resize(&task->run, size);
}

void task_stop(struct task *task, enum task_stop why)
{
    bool is_first = task->stop == TASK_STOP_NONE;

    if (why > task->stop)
        task->stop = why;
    if (task->is_running && is_first)
        stage_stop(task);
    if (why != TASK_STOP_ABANDON)
        return;

    if (task->is_running)
        deliveries_abandon(task);
    else
        task_retire(task);
}

void tasks_stop(struct worker *worker, enum task_stop why)
{
    struct task *next;

    for (struct task *task = TAILQ_FIRST(&worker->tasks); task != NULL; task = next) {
        next = TAILQ_NEXT(task, link);
        task_stop(task, why);
    }
}

void tasks_end_builds(struct worker *worker)
{
    struct task *task;

    TAILQ_FOREACH (task, &worker->tasks, link)
        building_end(task);
}

void tasks_free(struct worker *worker)
{
    struct task *next;

    for (struct task *task = TAILQ_FIRST(&worker->tasks); task != NULL; task = next) {
        next = TAILQ_NEXT(task, link);
        task_free(task);
    }
}
