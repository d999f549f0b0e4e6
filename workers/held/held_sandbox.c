#include "workers/held/held_sandbox.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/packet.h"
#include "base/path.h"
#include "base/text.h"
#include "workers/held/home.h"
#include "workers/task.h"
#include "workers/worker.h"

static void turn_ask(struct held_sandbox *sandbox)
{
    event_active(sandbox->turn, EV_TIMEOUT, 0);
}

static char *held_sandbox_path(const struct held_sandbox *sandbox, const char *name,
                               struct arena *arena)
{
    return arena_format(arena, "%s/%s/%s", sandbox->sandbox_store->path, sandbox->id, name);
}

static void exec_request_end(struct exec_request *request, struct report report)
{
    struct run_request *run = &request->task->run;

    fds_release(run->fds, JOB_FD_COUNT);
    run->on_ended(run->context, &report);
}

/* The task's `fault` says why. */
static void exec_request_fail(struct exec_request *request)
{
    request->task->stop = MAX(request->task->stop, TASK_STOP_FAULT);
    exec_request_end(request, (struct report){.outcome.ending = ENDING_STOPPED});
}

static void processes_end(struct held_sandbox *sandbox)
{
    struct exec_request *request;

    TAILQ_FOREACH (request, &sandbox->running, link)
        task_stop(request->task, TASK_STOP_CANCEL);
    held_instance_stop(sandbox->instance);
}

/* A sandbox whose files have gone is never passed off as an empty one. */
static int home_ensure(const struct held_sandbox *sandbox, const struct exec_request *request,
                       struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *home = held_sandbox_path(sandbox, HELD_HOME_NAME, arena);

    if (sandbox->is_doomed || (!request->placement->may_create && access(home, F_OK) < 0))
        return error_set(error, ERROR_SANDBOX_LOST, "sandbox");
    if (!request->placement->may_create || operation_is(request->placement->operation, CALL_FORK))
        return 0;

    int status = folder_make_parents(AT_FDCWD, home, S_IRWXU);
    if (status == 0 && mkdir(home, S_IRWXU) < 0 && errno != EEXIST)
        status = -errno;
    return status < 0 ? error_set_file(error, "create", "the sandbox's folder", status) : 0;
}

/* Each function named _advance returns false if the exec request has to wait. */
static bool archive_advance(struct held_sandbox *sandbox, struct exec_request *request)
{
    AUTO_ARENA struct arena *arena = arena_new();

    if (sandbox->instance != NULL && operation_is(request->placement->operation, CALL_RESTORE)) {
        processes_end(sandbox);
        return false;
    }
    if (sandbox->archiver == NULL)
        sandbox->archiver =
            archiver_new(sandbox->sandbox_store->worker->loop,
                         exec_request_order_archive(request, sandbox->sandbox_store->path, arena),
                         sandbox->turn);
    if (archiver_report(sandbox->archiver) == NULL)
        return false;

    int status = exec_request_adopt_archive(request, archiver_report(sandbox->archiver),
                                            &request->task->fault);
    archiver_free(TAKE_POINTER(sandbox->archiver));
    if (status < 0)
        exec_request_fail(request);
    else if (exec_request_is_archival(request))
        exec_request_end(request, (struct report){.outcome.ending = ENDING_BY_ITSELF});
    return true;
}

static bool held_instance_advance(struct held_sandbox *sandbox, struct exec_request *request)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct task *task = request->task;

    if (sandbox->instance != NULL) {
        processes_end(sandbox);
        return false;
    }

    const char *home = held_sandbox_path(sandbox, HELD_HOME_NAME, arena);
    if (home_furnish(home, request->parameters.layout, &task->fault) < 0) {
        exec_request_fail(request);
        return true;
    }

    int status = held_instance_new(sandbox->sandbox_store, home, &request->parameters,
                                   sandbox->turn, &sandbox->instance);
    if (status < 0) {
        error_set(&task->fault, ERROR_WORKER_LOST, task->hold->job_id, strerror(-status));
        exec_request_fail(request);
        return true;
    }
    request->has_waited_for_instance = true;
    return false;
}

static void exec_request_start(struct held_sandbox *sandbox, struct exec_request *request)
{
    struct task *task = request->task;

    task->features = sandbox->instance->start.features;
    if (!request->is_best_effort && task->features.cgroup_version == 0) {
        error_set(&task->fault, ERROR_LIMITS_UNENFORCEABLE, "enforcement");
        exec_request_fail(request);
    } else if (operation_is(request->placement->operation, CALL_ACQUIRE)) {
        exec_request_end(request, (struct report){.outcome.ending = ENDING_BY_ITSELF});
    } else {
        TAILQ_REMOVE(&sandbox->waiting, request, link);
        TAILQ_INSERT_TAIL(&sandbox->running, request, link);
        task->executors = sandbox->instance->executors;
        executors_run(task->executors, &task->run);
    }
}

static bool exec_request_advance(struct held_sandbox *sandbox, struct exec_request *request)
{
    const struct held_instance *instance = sandbox->instance;

    if (sandbox->archiver == NULL && home_ensure(sandbox, request, &request->task->fault) < 0) {
        exec_request_fail(request);
        return true;
    }
    if (request->needs_archive)
        return archive_advance(sandbox, request);

    /* If its profile has changed, the sandbox is built anew. */
    if (instance == NULL || !held_instance_has_parameters(instance, &request->parameters))
        return held_instance_advance(sandbox, request);
    if (instance->state == HELD_INSTANCE_RUNNING)
        exec_request_start(sandbox, request);
    return instance->state == HELD_INSTANCE_RUNNING;
}

/* Work on the files is never cut short, so that its result is true. */
static void stopped_requests_end(struct held_sandbox *sandbox)
{
    struct exec_request *next;

    for (struct exec_request *request = TAILQ_FIRST(&sandbox->waiting); request != NULL;
         request = next) {
        next = TAILQ_NEXT(request, link);
        if (request->task->stop != TASK_STOP_NONE &&
            (sandbox->archiver == NULL || request != TAILQ_FIRST(&sandbox->waiting)))
            exec_request_end(request, (struct report){.outcome.ending = ENDING_STOPPED});
    }
}

static void held_instance_finish(struct held_sandbox *sandbox)
{
    struct exec_request *first = TAILQ_FIRST(&sandbox->waiting);
    struct failure failure = sandbox->instance->start.failure;
    bool had_started = sandbox->instance->start.kind == REPORT_READY;

    held_instance_free(TAKE_POINTER(sandbox->instance));
    if (first != NULL && first->has_waited_for_instance)
        exec_request_end(first, (struct report){.outcome.ending = had_started ? ENDING_SANDBOX_DIED
                                                                              : ENDING_SETUP_FAILED,
                                                .failure = failure});
}

/* Returns whether it is over. */
static bool removal_advance(struct held_sandbox *sandbox)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbArchiveOrder *order = pb_archive_order_new(arena);

    order->folder = path_join(sandbox->sandbox_store->path, sandbox->id, arena);
    order->removes_folder = true;
    order->ids = (PbIdMap *)host_policy_image_ids(&sandbox->sandbox_store->worker->host_policy);
    if (!TAKE(sandbox->is_being_removed, true))
        sandbox->archiver =
            archiver_new(sandbox->sandbox_store->worker->loop, order, sandbox->turn);

    const PbArchiveReport *report = archiver_report(sandbox->archiver);
    if (report != NULL && report->error_number != 0 && report->error_number != ENOENT)
        log_line("Cannot remove %s: %s.", order->folder, strerror((int)report->error_number));
    return report != NULL;
}

static void on_turn(int fd, short what, void *context)
{
    struct held_sandbox *sandbox = context;

    if (!sandbox->is_being_removed) {
        stopped_requests_end(sandbox);
        if (sandbox->instance != NULL && sandbox->instance->state == HELD_INSTANCE_GONE &&
            TAILQ_EMPTY(&sandbox->running))
            held_instance_finish(sandbox);
        while (!TAILQ_EMPTY(&sandbox->waiting) &&
               exec_request_advance(sandbox, TAILQ_FIRST(&sandbox->waiting)))
            stopped_requests_end(sandbox);
        if (sandbox->instance != NULL || !TAILQ_EMPTY(&sandbox->waiting))
            return;
    }
    if (sandbox->is_doomed && !removal_advance(sandbox))
        return;

    while (!TAILQ_EMPTY(&sandbox->waiting))
        exec_request_end(TAILQ_FIRST(&sandbox->waiting),
                         (struct report){.outcome.ending = ENDING_STOPPED});
    held_sandbox_free(sandbox);
}

static struct held_sandbox *held_sandbox_obtain(struct sandbox_store *sandbox_store, const char *id)
{
    struct held_sandbox *sandbox = index_find(&sandbox_store->by_id, id);

    if (sandbox != NULL)
        return sandbox;

    sandbox_store_take_over(sandbox_store, id);
    sandbox = memory_new(sizeof(*sandbox));
    sandbox->sandbox_store = sandbox_store;
    sandbox->turn = timer_new(sandbox_store->worker->loop, on_turn, sandbox);
    text_copy(sandbox->id, sizeof(sandbox->id), id);
    TAILQ_INIT(&sandbox->waiting);
    TAILQ_INIT(&sandbox->running);
    TAILQ_INSERT_TAIL(&sandbox_store->sandboxs, sandbox, link);
    index_add(&sandbox_store->by_id, sandbox->id, sandbox);
    return sandbox;
}

void held_sandbox_free(struct held_sandbox *sandbox)
{
    TAILQ_REMOVE(&sandbox->sandbox_store->sandboxs, sandbox, link);
    index_remove(&sandbox->sandbox_store->by_id, sandbox->id);
    held_instance_free(sandbox->instance);
    archiver_free(sandbox->archiver);
    loop_forget(&sandbox->turn);
    free(sandbox);
}

void held_sandbox_admit(struct sandbox_store *sandbox_store, struct exec_request *request)
{
    sandbox_store_take_over(sandbox_store, request->placement->source_id);
    request->sandbox = held_sandbox_obtain(sandbox_store, request->placement->sandbox_id);
    TAILQ_INSERT_TAIL(&request->sandbox->waiting, request, link);
    turn_ask(request->sandbox);
}

void held_sandbox_nudge(const struct exec_request *request)
{
    turn_ask(request->sandbox);
}

struct held_instance *held_sandbox_leave(struct exec_request *request)
{
    struct held_sandbox *sandbox = TAKE_POINTER(request->sandbox);
    bool has_run = request->task->executors != NULL;

    if (sandbox == NULL)
        return NULL;

    TAILQ_REMOVE(has_run ? &sandbox->running : &sandbox->waiting, request, link);
    turn_ask(sandbox);
    return has_run ? sandbox->instance : NULL;
}

void held_sandbox_stop(struct sandbox_store *sandbox_store, const char *id)
{
    struct held_sandbox *sandbox =
        sandbox_store != NULL ? index_find(&sandbox_store->by_id, id) : NULL;

    if (sandbox != NULL)
        processes_end(sandbox);
}

void held_sandbox_remove(struct sandbox_store *sandbox_store, const char *id)
{
    if (sandbox_store == NULL || !sandbox_id_is_valid(id))
        return;

    struct held_sandbox *sandbox = held_sandbox_obtain(sandbox_store, id);
    sandbox->is_doomed = true;
    processes_end(sandbox);
    turn_ask(sandbox);
}

void held_sandboxes_stop_all(struct sandbox_store *sandbox_store)
{
    for (struct held_sandbox *sandbox =
             sandbox_store != NULL ? TAILQ_FIRST(&sandbox_store->sandboxs) : NULL;
         sandbox != NULL; sandbox = TAILQ_NEXT(sandbox, link))
        processes_end(sandbox);
}
