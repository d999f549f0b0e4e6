#include "workers/task.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "authz/guard.h"
#include "base/file.h"
#include "base/packet.h"
#include "base/text.h"
#include "proto/wire.h"
#include "workers/capture.h"
#include "workers/feed.h"
#include "workers/held/berth.h"
#include "workers/inline/inline.h"
#include "workers/plan.h"
#include "workers/preparation.h"
#include "workers/session.h"
#include "workers/verdict.h"

/* Small output waits this long, so that a short job sends it with its result in one message. */
#define LINGER_MS 10
#define LINGER_BYTES (64 * KIB)
#define RETRY_MS 100

static void task_deliver(struct task *task);

static void task_free(struct task *task)
{
    TAILQ_REMOVE(&task->worker->tasks, task, link);
    channel_abandon(&task->delivery);
    loop_forget(&task->timer);
    fds_release(task->claim.fds, JOB_FD_COUNT);
    feed_free(task->stdin_feed);
    feed_free(task->files_feed);
    capture_free(task->capture);
    fd_release(&task->manifest_fd);
    fd_release(&task->note_fd);
    proxy_release(task->proxy);
    arena_free(task->arena);
}

static void task_retire(struct task *task)
{
    struct worker *worker = task->worker;

    task_free(task);
    worker_review(worker);
}

/* Whatever else the broker says about a task's calls means that the task is no longer ours. */
static void delivery_failed(struct task *task, const struct error *error)
{
    struct session *session = task->worker->session;

    if (error->retryable) {
        timer_start(task->timer, RETRY_MS);
        session_restart(session);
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
    session_obey(worker->session, response);
    worker_review(worker);
}

/* Sends what there is to send. One call at a time keeps the offsets simple. */
static void task_deliver(struct task *task)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct channel *channel = task->worker->channel;
    size_t unstored = capture_unstored_bytes(task->capture);

    if (task->delivery != NULL || task->stop == TASK_STOP_ABANDON)
        return;
    event_del(task->timer);

    if (!task->is_running && unstored <= CHUNK_BYTES_MAX) {
        PbFinishRequest *request = pb_finish_request_new(arena);
        request->hold = task->hold;
        request->result = task->result;
        request->n_chunks = capture_chunks(task->capture, arena, &request->chunks);
        channel_call(channel, CALL_FINISH, request, on_finished, task, &task->delivery);
    } else if (unstored > 0) {
        PbAppendRequest *request = pb_append_request_new(arena);
        request->hold = task->hold;
        request->n_chunks = capture_chunks(task->capture, arena, &request->chunks);
        channel_call(channel, CALL_APPEND, request, on_appended, task, &task->delivery);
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
    if (task->is_interactive || capture_unstored_bytes(task->capture) >= LINGER_BYTES)
        task_deliver(task);
    else if (!evtimer_pending(task->timer, NULL))
        timer_start(task->timer, LINGER_MS);
}

void task_lose_input(void *context, const struct error *error)
{
    struct task *task = context;

    error_set(&task->fault, ERROR_WORKER_LOST, task->hold->job_id, "its input could not be read");
    task_stop(task, TASK_STOP_FAULT);
}

static void manifest_adopt(struct task *task)
{
    PbManifest *manifest = NULL;
    struct error error;
    char *packed = NULL;
    size_t size = 0;

    if (lseek(task->manifest_fd, 0, SEEK_SET) == 0 &&
        fd_read_all(task->manifest_fd, task->arena, 2 * MANIFEST_BYTES_MAX, &packed, &size) == 0 &&
        wire_decode(task->arena, PB_MANIFEST, bytes_of(packed, size), WIRE_REQUEST, &manifest,
                    &error) == 0) {
        task->result->files = manifest->files;
        task->result->n_files = manifest->n_files;
        return;
    }
    error_set(&error, ERROR_OUTPUT_LOST, task->hold->job_id, "its list of files is unreadable");
    task->result = result_from_error(task->arena, &error);
}

static void result_make(struct task *task, const struct report *ended)
{
    bool was_stopped = ended->outcome.ending == ENDING_STOPPED;
    bool is_cut_short = capture_overflowed(task->capture);

    if (task->stop == TASK_STOP_FAULT) {
        task->result = result_from_error(task->arena, &task->fault);
        return;
    }
    if (was_stopped && task->stop == TASK_STOP_HAND_BACK && !is_cut_short)
        return;

    task->result = verdict_judge(task->arena, ended, &task->abilities);
    if (task->note_fd >= 0)
        inline_note_adopt(task->note_fd, task->result, task->arena);
    if (is_cut_short && task->result->error == NULL) {
        task->result->verdict = VERDICT_OUTPUT_LIMIT;
        task->result->ending_case = 0;
    }
    if (task->visit != NULL)
        task->result->checkpoint = task->visit->checkpoint;
    if (task->manifest_fd >= 0 && ending_leaves_files(ended->outcome.ending))
        manifest_adopt(task);
}

static void output_finish(struct task *task, const struct keep *drainer)
{
    int fds[OUTPUT_STREAM_COUNT];

    capture_finish(task->capture, fds);
    if (drainer != NULL) {
        keep_drain(drainer, fds[STREAM_STDOUT]);
        keep_drain(drainer, fds[STREAM_STDERR]);
    }
    fds_release(fds, OUTPUT_STREAM_COUNT);
}

static void on_ended(void *context, const struct report *heard)
{
    struct task *task = context;
    const struct keep *keep = task->visit != NULL ? berth_leave(task->visit) : NULL;
    struct proxy *proxy = keep != NULL ? keep->proxy : task->proxy;
    struct report ended = *heard;

    /* A held sandbox that is stopped goes before its jobs have had time to say so. */
    if (ended.outcome.ending == ENDING_SANDBOX_DIED && task->stop == TASK_STOP_CANCEL)
        ended.outcome.ending = ENDING_STOPPED;

    task->is_running = false;
    if (task->stop == TASK_STOP_ABANDON) {
        task_retire(task);
        return;
    }
    feed_free(TAKE_POINTER(task->stdin_feed));
    feed_free(TAKE_POINTER(task->files_feed));
    output_finish(task, ended.outcome.has_leftovers ? keep : NULL);
    result_make(task, &ended);
    if (task->result != NULL && proxy != NULL)
        proxy_report(proxy, task->result, task->arena);
    if (task->result != NULL) {
        task->result->stdout_size = (uint32_t)capture_size(task->capture, STREAM_STDOUT);
        task->result->stderr_size = (uint32_t)capture_size(task->capture, STREAM_STDERR);
    }
    task_deliver(task);
}

static void on_listening(void *context, int listener_fd)
{
    proxy_listen(((struct task *)context)->proxy, listener_fd);
}

void task_start(struct worker *worker, const PbHold *hold, const PbAssignment *assignment)
{
    struct arena *arena = arena_new();
    struct task *task = arena_take(arena, sizeof(*task));
    /* A call's response has bounds of its own, and a connection has only those of any stream. */
    bool is_call =
        assignment->placement != NULL && !text_is_empty(assignment->placement->operation);
    struct capture_settings output = {is_call ? GIB : assignment->limits->output_kib * KIB,
                                      on_output, task};

    task->worker = worker;
    task->arena = arena;
    task->hold = message_copy(arena, hold);
    task->capture = capture_new(worker->loop, &output);
    task->manifest_fd = task->note_fd = -1;
    task->claim.on_listening = on_listening;
    task->timer = timer_new(worker->loop, on_timer, task);
    task->claim.on_ended = on_ended;
    task->claim.context = task;
    for (enum job_fd fd = 0; fd < JOB_FD_COUNT; fd++)
        task->claim.fds[fd] = -1;
    TAILQ_INSERT_TAIL(&worker->tasks, task, link);

    if (worker->is_draining) {
        task_deliver(task);
    } else if (preparation_make(task, assignment, &task->fault) < 0) {
        task->stop = TASK_STOP_FAULT;
        on_ended(task, &(struct report){.outcome.ending = ENDING_STOPPED});
    } else {
        task->is_running = true;
        if (task->visit != NULL)
            berth_admit(worker->shelf, task->visit);
        else
            lanes_run(task->lanes, &task->claim);
    }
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
    if (task->is_running && task->stop == TASK_STOP_NONE)
        lanes_signal(&task->claim, signal);
}

void task_resize(struct task *task, const PbTerminal *size)
{
    if (task->is_running)
        lanes_resize(&task->claim, size);
}

void task_stop(struct task *task, enum task_stop why)
{
    bool is_first = task->stop == TASK_STOP_NONE;

    if (why > task->stop)
        task->stop = why;
    if (task->is_running && task->lanes == NULL)
        berth_nudge(task->visit);
    else if (task->is_running && is_first)
        lanes_stop(task->lanes, &task->claim);
    if (why != TASK_STOP_ABANDON)
        return;

    if (task->is_running)
        channel_abandon(&task->delivery);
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

void tasks_free(struct worker *worker)
{
    struct task *next;

    for (struct task *task = TAILQ_FIRST(&worker->tasks); task != NULL; task = next) {
        next = TAILQ_NEXT(task, link);
        task_free(task);
    }
}
