#include "workers/held/held_sandbox.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/packet.h"
#include "base/text.h"

#define SESSIONS_MAX 1024

void held_sandbox_wake(struct held_sandbox *sandbox)
{
    event_active(sandbox->turn, EV_TIMEOUT, 0);
}

static void exec_request_end(struct exec_request *request, struct run_report report)
{
    struct run *run = request->run;

    fds_release(run->fds, RUN_STREAM_COUNT);
    run->on_ended(run->context, &report);
}

static void exec_request_refuse(struct exec_request *request, const struct error *error)
{
    exec_request_end(request, (struct run_report){{ENDING_STOPPED}, .refusal = error});
}

void held_sandbox_end_processes(struct held_sandbox *sandbox)
{
    struct exec_request *request;

    TAILQ_FOREACH (request, &sandbox->running, link)
        request->on_sandbox_stopped(request->run->context);
    if (sandbox->held != NULL)
        sandbox->store->backend->stop(sandbox->held->instance);
}

void held_sandbox_save_processes(struct held_sandbox *sandbox)
{
    if (sandbox->held != NULL)
        sandbox->store->backend->save(sandbox->held->instance);
    held_sandbox_end_processes(sandbox);
}

/* A sandbox whose files have gone is reported as lost, and never silently made anew. */
static int folder_ensure(const struct held_sandbox *sandbox, const struct exec_request *request,
                         struct error *error)
{
    const struct held_backend *backend = sandbox->store->backend;

    if (sandbox->is_released ||
        (!request->placement->may_create && !backend->exists(sandbox->folder)))
        return error_set(error, ERROR_SANDBOX_LOST, "sandbox");
    if (!request->placement->may_create || request->operation == OPERATION_FORK)
        return 0;

    int status = backend->create(sandbox->folder);
    return status < 0 ? error_set_file(error, "create", "the sandbox's folder", status) : 0;
}

static void archiving_start(struct held_sandbox *sandbox, const PbArchiveOrder *order)
{
    const struct sandbox_store *store = sandbox->store;

    sandbox->archiving = store->backend->archive(store->settings.isolation, order, sandbox->turn);
}

/* Each function whose name ends in _advance returns false if the request has to wait.
 *
 * A restore ends the processes only after the archiver has seen that its checkpoint exists. */
static bool archive_advance(struct held_sandbox *sandbox, struct exec_request *request)
{
    AUTO_ARENA struct arena *arena = arena_new();
    bool must_stop = request->operation == OPERATION_RESTORE && sandbox->held != NULL;
    struct error error;

    if (must_stop && sandbox->archiving == NULL &&
        (request->has_found_checkpoint || sandbox->held->instance->state >= INSTANCE_STOPPING)) {
        held_sandbox_end_processes(sandbox);
        return false;
    }
    if (sandbox->archiving == NULL) {
        PbArchiveOrder *order = exec_request_order_archive(request, sandbox->store->path, arena);

        order->only_checks = request->is_checking = must_stop;
        archiving_start(sandbox, order);
    }
    if (sandbox->archiving->report == NULL)
        return false;
    if (request->is_checking && !sandbox->archiving->report->lacks_checkpoint) {
        sandbox->store->backend->archiving_free(TAKE_POINTER(sandbox->archiving));
        request->has_found_checkpoint = true;
        return true;
    }

    int status = exec_request_adopt_archive(request, sandbox->archiving->report, &error);
    sandbox->store->backend->archiving_free(TAKE_POINTER(sandbox->archiving));
    if (status < 0)
        exec_request_refuse(request, &error);
    else if (exec_request_is_archival(request))
        exec_request_end(request, (struct run_report){{ENDING_BY_ITSELF}});
    return true;
}

static bool instance_advance(struct held_sandbox *sandbox, struct exec_request *request)
{
    struct error error;

    if (sandbox->held != NULL) {
        held_sandbox_save_processes(sandbox);
        return false;
    }
    if (held_instance_new(sandbox->store->settings.proxies, sandbox->folder, &request->parameters,
                          sandbox->turn, &sandbox->held, &error) < 0) {
        exec_request_refuse(request, &error);
        return true;
    }
    request->has_waited_for_instance = true;
    return false;
}

/* On an image, each user has its own state under a session's name. */
static int session_enter(struct held_instance *held, struct exec_request *request,
                         struct error *error)
{
    const struct run *run = request->run;

    if (text_is_empty(run->job->session) || text_is_empty(run->job->shell))
        return 0;

    const char *key = arena_format(run->arena, "%s %s", run->job->session, run->plan->user);
    char digest[DIGEST_TEXT_SIZE];

    digest_of(bytes_of(key, strlen(key)), digest)[2 * sizeof(uint64_t)] = '\0';
    request->run->session_key = strtoull(digest, NULL, 16) | 1;
    request->has_new_session = !string_list_has(&held->sessions, key);
    if (!request->has_new_session || run->job->background)
        return 0;
    if (held->sessions.count == SESSIONS_MAX)
        return error_set(error, ERROR_TOO_LARGE, "sessions", "1024",
                         "Use an earlier session's name, or stop the sandbox");
    string_list_add(&held->sessions, held->arena, "%s", key);
    return 0;
}

/* A background job's result may never come, so the next job is told again. */
static void loss_tell(const struct held_sandbox *sandbox, struct exec_request *request)
{
    char *reason = sandbox->held->instance->processes_lost;
    struct run *run = request->run;

    request->processes_lost = arena_string(run->arena, reason);
    run->tells_loss = !text_is_empty(reason) && !run->job->background;
    if (!run->tells_loss)
        return;
    log_line("The sandbox %s has lost its processes: %s.", sandbox->id, reason);
    reason[0] = '\0';
}

static void exec_request_start(struct held_sandbox *sandbox, struct exec_request *request)
{
    struct instance *instance = sandbox->held->instance;
    struct error error;

    if (!request->run->assignment->best_effort && !instance->features.enforces_limits) {
        error_set(&error, ERROR_LIMITS_UNENFORCEABLE, "enforcement");
        exec_request_refuse(request, &error);
        return;
    }
    request->enforced = instance->features.enforced;
    sandbox->store->backend->resume(instance);
    if (request->operation == OPERATION_ACQUIRE) {
        exec_request_end(request, (struct run_report){{ENDING_BY_ITSELF}});
        return;
    }
    if (session_enter(sandbox->held, request, &error) < 0) {
        exec_request_refuse(request, &error);
        return;
    }
    if (request->operation == OPERATION_NONE)
        loss_tell(sandbox, request);
    proxy_bind_secrets(sandbox->held->proxy, &request->bound_secrets);

    int status = sandbox->store->backend->exec(instance, request->run);
    if (status < 0) {
        error_set(&error, ERROR_WORKER_LOST, "sandbox", strerror(-status));
        exec_request_refuse(request, &error);
        return;
    }
    TAILQ_REMOVE(&sandbox->waiting, request, link);
    TAILQ_INSERT_TAIL(&sandbox->running, request, link);
    request->is_running = true;
}

static bool exec_request_advance(struct held_sandbox *sandbox, struct exec_request *request)
{
    const struct held_instance *held = sandbox->held;
    struct error error;

    if (sandbox->archiving == NULL && folder_ensure(sandbox, request, &error) < 0) {
        exec_request_refuse(request, &error);
        return true;
    }
    if (request->needs_archive)
        return archive_advance(sandbox, request);

    /* If its profile has changed, the sandbox is started again. */
    if (held == NULL || !held_instance_has_parameters(held, &request->parameters))
        return instance_advance(sandbox, request);
    if (held->instance->state != INSTANCE_RUNNING)
        return false;
    exec_request_start(sandbox, request);
    return true;
}

/* A checkpoint or restore that has begun is never cut short, so that its result is true. */
static void cancelled_requests_end(struct held_sandbox *sandbox)
{
    struct exec_request *next;

    for (struct exec_request *request = TAILQ_FIRST(&sandbox->waiting); request != NULL;
         request = next) {
        next = TAILQ_NEXT(request, link);
        if (request->is_cancelled &&
            (sandbox->archiving == NULL || request != TAILQ_FIRST(&sandbox->waiting)))
            exec_request_end(request, (struct run_report){{ENDING_STOPPED}});
    }
}

static void instance_finish(struct held_sandbox *sandbox)
{
    struct exec_request *first = TAILQ_FIRST(&sandbox->waiting);
    struct instance gone = *sandbox->held->instance;
    enum ending ending = gone.has_started ? ENDING_SANDBOX_DIED : ENDING_SETUP_FAILED;

    held_instance_free(TAKE_POINTER(sandbox->held));
    if (first != NULL && first->has_waited_for_instance)
        exec_request_end(first, (struct run_report){{ending}, .setup_error = &gone.setup_error});
}

static void failure_log(const struct held_sandbox *sandbox, const char *action)
{
    int number = (int)sandbox->archiving->report->error_number;

    if (number != 0 && number != ENOENT)
        log_line("Cannot %s %s: %s.", action, sandbox->folder, strerror(number));
}

/* Returns whether the removal is over. */
static bool removal_advance(struct held_sandbox *sandbox)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbArchiveOrder *order = pb_archive_order_new(arena);

    order->folder = sandbox->folder;
    order->removes_folder = true;
    order->ids = (PbIdMap *)host_policy_image_ids(sandbox->store->settings.host_policy);
    if (!TAKE(sandbox->is_being_removed, true))
        archiving_start(sandbox, order);
    if (sandbox->archiving->report == NULL)
        return false;
    failure_log(sandbox, "remove");
    return true;
}

/* Saved processes are dropped once the instance has gone, and after any checkpoint or restore that
 * has begun. Returns false if requests have to wait for that. */
static bool drop_advance(struct held_sandbox *sandbox)
{
    AUTO_ARENA struct arena *arena = arena_new();

    if (sandbox->drop == DROP_NONE || (sandbox->drop == DROP_WANTED && sandbox->archiving != NULL))
        return true;
    if (sandbox->held != NULL)
        return false;
    if (TAKE(sandbox->drop, DROP_BEGUN) == DROP_WANTED) {
        PbArchiveOrder *order = pb_archive_order_new(arena);

        order->folder = sandbox->folder;
        order->drops_processes = true;
        archiving_start(sandbox, order);
    }
    if (sandbox->archiving->report != NULL) {
        failure_log(sandbox, "drop the saved processes of");
        sandbox->store->backend->archiving_free(TAKE_POINTER(sandbox->archiving));
        sandbox->drop = DROP_NONE;
        held_sandbox_wake(sandbox);
    }
    return false;
}

static void on_turn(int fd, short what, void *context)
{
    struct held_sandbox *sandbox = context;

    if (!sandbox->is_being_removed) {
        cancelled_requests_end(sandbox);
        if (sandbox->held != NULL && sandbox->held->instance->state == INSTANCE_GONE &&
            TAILQ_EMPTY(&sandbox->running))
            instance_finish(sandbox);
        while (drop_advance(sandbox) && !TAILQ_EMPTY(&sandbox->waiting) &&
               exec_request_advance(sandbox, TAILQ_FIRST(&sandbox->waiting)))
            cancelled_requests_end(sandbox);
        if (sandbox->held != NULL || !TAILQ_EMPTY(&sandbox->waiting) || sandbox->drop != DROP_NONE)
            return;
    }
    if (sandbox->is_released && !removal_advance(sandbox))
        return;

    while (!TAILQ_EMPTY(&sandbox->waiting))
        exec_request_end(TAILQ_FIRST(&sandbox->waiting), (struct run_report){{ENDING_STOPPED}});
    held_sandbox_free(sandbox);
}

struct held_sandbox *held_sandbox_obtain(struct sandbox_store *store, const char *id)
{
    struct held_sandbox *sandbox = index_find(&store->by_id, id);

    if (sandbox != NULL)
        return sandbox;

    sandbox_store_take_over(store, id);
    sandbox = memory_new(sizeof(*sandbox));
    sandbox->store = store;
    sandbox->folder = string_format("%s/%s", store->path, id);
    sandbox->turn = timer_new(store->settings.loop, on_turn, sandbox);
    text_copy(sandbox->id, sizeof(sandbox->id), id);
    TAILQ_INIT(&sandbox->waiting);
    TAILQ_INIT(&sandbox->running);
    TAILQ_INSERT_TAIL(&store->sandboxes, sandbox, link);
    index_add(&store->by_id, sandbox->id, sandbox);
    return sandbox;
}

void held_sandbox_free(struct held_sandbox *sandbox)
{
    TAILQ_REMOVE(&sandbox->store->sandboxes, sandbox, link);
    index_remove(&sandbox->store->by_id, sandbox->id);
    held_instance_free(sandbox->held);
    if (sandbox->archiving != NULL)
        sandbox->store->backend->archiving_free(sandbox->archiving);
    loop_forget(&sandbox->turn);
    free(sandbox->folder);
    free(sandbox);
}

void held_sandbox_admit(struct sandbox_store *store, struct exec_request *request)
{
    request->sandbox = held_sandbox_obtain(store, request->placement->sandbox_id);
    if (request->placement->was_killed && request->sandbox->held == NULL &&
        request->sandbox->drop == DROP_NONE)
        request->sandbox->drop = DROP_WANTED;
    TAILQ_INSERT_TAIL(&request->sandbox->waiting, request, link);
    held_sandbox_wake(request->sandbox);
}

void held_sandbox_cancel(struct exec_request *request)
{
    request->is_cancelled = true;
    held_sandbox_wake(request->sandbox);
}

struct held_instance *held_sandbox_leave(struct exec_request *request)
{
    struct held_sandbox *sandbox = TAKE_POINTER(request->sandbox);

    if (sandbox == NULL)
        return NULL;

    TAILQ_REMOVE(request->is_running ? &sandbox->running : &sandbox->waiting, request, link);
    held_sandbox_wake(sandbox);
    return request->is_running ? sandbox->held : NULL;
}
