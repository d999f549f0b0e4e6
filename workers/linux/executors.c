#include "workers/linux/executors.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/packet.h"
#include "base/program.h"
#include "workers/linux/executors_private.h"
#include "workers/linux/reaper.h"
#include "workers/linux/run_request.h"
#include "workers/linux/spawn.h"

/* A launcher's extra executors are kept this long after they were last needed. */
#define EXTRA_EXECUTORS_KEPT_MS 15000

static void request_end(struct run_request *request, const struct report *report)
{
    if (request->executor != NULL)
        request->executor->request = NULL;
    run_request_end(request, report);
}

static void waiting_end(struct executors *executors, struct run_request *request,
                        const struct report *report)
{
    TAILQ_REMOVE(&executors->waiting, request, link);
    request_end(request, report);
}

/* Ends the waiting run requests that will never get a sandbox. */
static void on_review(int fd, short what, void *context)
{
    struct executors *executors = context;
    struct run_request *next;

    for (struct run_request *request = TAILQ_FIRST(&executors->waiting); request != NULL;
         request = next) {
        next = TAILQ_NEXT(request, link);
        if (request->order.kind == ORDER_STOP)
            waiting_end(executors, request, &(struct report){.outcome.ending = ENDING_STOPPED});
        else if (executors_start_failure(executors) != NULL)
            waiting_end(executors, request,
                        &(struct report){.outcome.ending = ENDING_SETUP_FAILED,
                                         .failure = executors->start_failure});
        else if (executors->is_broken)
            waiting_end(executors, request,
                        &(struct report){.outcome.ending = ENDING_SANDBOX_DIED});
    }
}

/* A send fails if its receiver has died or has stopped reading. The hang-up then ends the run
 * request, and later sends fail at once. */
static void order_send(int fd, const struct order *order, const int *fds, size_t fd_count)
{
    if (packet_send(fd, order, sizeof(*order), fds, fd_count) < 0)
        shutdown(fd, SHUT_RDWR);
}

static void signal_send(const struct run_request *request)
{
    struct order order = {.kind = ORDER_SIGNAL, .signal = TAKE(request->run->signal, 0)};

    order_send(request->executor->fd, &order, NULL, 0);
}

static void run_requests_match(struct executors *executors)
{
    struct run_request *request;
    struct executor *executor;

    while ((request = TAILQ_FIRST(&executors->waiting)) != NULL &&
           request->order.kind == ORDER_START &&
           (executor = TAILQ_FIRST(&executors->parked)) != NULL) {
        TAILQ_REMOVE(&executors->waiting, request, link);
        TAILQ_REMOVE(&executors->parked, executor, link);
        executor->is_parked = false;
        executor->request = request;
        request->executor = executor;
        request->run->has_sandbox = true;
        request->order.rows = request->run->rows;
        request->order.columns = request->run->columns;
        order_send(executor->fd, &request->order, request->fds, JOB_FD_COUNT);
        fds_release(request->fds, JOB_FD_COUNT);
        if (request->run->signal != 0)
            signal_send(request);
    }
}

void executor_close(struct executor *executor)
{
    loop_forget(&executor->readable);
    fd_release(&executor->fd);
}

void executor_park(struct executor *executor)
{
    struct executors *executors = executor->executors;

    /* A held sandbox keeps only one idle executor, which is enough for jobs that come one after
     * another. */
    if (executors->held_init_fd >= 0 && !TAILQ_EMPTY(&executors->parked) &&
        TAILQ_EMPTY(&executors->waiting)) {
        executor_close(executor);
        return;
    }
    executor->is_parked = true;
    executor->is_tentative = false;
    TAILQ_INSERT_TAIL(&executor->executors->parked, executor, link);
    on_review(-1, 0, executor->executors);
    run_requests_match(executor->executors);
}

void executors_break(struct executors *executors)
{
    executors->is_broken = true;
    timer_start(executors->review, 0);
    executors->settings.on_broken(executors->settings.context);
}

static void executor_lose(struct executor *executor)
{
    struct executors *executors = executor->executors;

    loop_forget(&executor->readable);
    if (executor->is_parked)
        TAILQ_REMOVE(&executors->parked, executor, link);
    executor->is_parked = false;
    executors_break(executors);
    if (executor->request != NULL)
        request_end(executor->request, &(struct report){.outcome.ending = ENDING_SANDBOX_DIED});
}

/* An extra executor could not start. The jobs that needed it wait for one of the existing
 * executors. */
static void executor_give_up(struct executor *executor, const struct failure *failure)
{
    if (!TAKE(executor->executors->has_failed_to_grow, true))
        log_line("No more sandboxes can be built at once (%s: %s), so jobs wait for one.",
                 failure->step, strerror(failure->error_number));
    executor_close(executor);
}

static void executors_grow(struct executors *executors);

/* An executor exits after a job that leaves processes running. */
static void executor_finish(struct executor *executor, const struct report *report)
{
    struct run_request *request = TAKE_POINTER(executor->request);

    if (report->outcome.has_leftovers) {
        executor_close(executor);
        executors_grow(executor->executors);
    }
    run_request_end(request, report);
}

static void on_readable(int fd, short what, void *context)
{
    struct executor *executor = context;
    struct run_request *first_waiting = TAILQ_FIRST(&executor->executors->waiting);
    const struct run *run = executor->request != NULL ? executor->request->run : NULL;
    AUTO_FD int listener_fd = -1;
    struct report report;

    if (executor->executors->start_deadline != NULL) {
        executors_take_first_report(executor);
        return;
    }

    int status = packet_receive(fd, &report, sizeof(report), &listener_fd, 1);

    if (executor->is_tentative && status < 0) {
        executor_give_up(executor, &(struct failure){"start an executor", .error_number = -status});
    } else if (executor->is_tentative && report.kind == REPORT_FAILED) {
        executor_give_up(executor, &report.failure);
    } else if (status < 0) {
        executor_lose(executor);
    } else if (report.kind == REPORT_ACTIVITY && run != NULL) {
        run->on_activity(run->context, &report.activity);
    } else if (report.kind == REPORT_PROCESS && run != NULL && run->on_process != NULL) {
        run->on_process(run->context, report.process_id);
    } else if (report.kind == REPORT_LISTENING && run != NULL && listener_fd >= 0) {
        run->on_listening(run->context, TAKE_FD(listener_fd));
    } else if (report.kind == REPORT_READY) {
        if (!TAKE(executor->executors->has_started, true))
            executor->executors->host = report;
        executor_park(executor);
    } else if (report.kind == REPORT_ENDED && executor->request != NULL) {
        executor_finish(executor, &report);
    } else if (report.kind == REPORT_FAILED && first_waiting != NULL) {
        report.outcome.ending = ENDING_SETUP_FAILED;
        waiting_end(executor->executors, first_waiting, &report);
    }
}

void executor_watch(struct executors *executors, struct executor *executor, int fd)
{
    *executor = (struct executor){.executors = executors, .fd = fd};
    spawn_limit_sends(fd);
    executor->readable = loop_watch(executors->loop, fd, EV_READ, on_readable, executor);
    executors->open_end = MAX(executors->open_end, (unsigned)(executor - executors->all) + 1);
}

/* Asks the init process or the launcher for an executor, unless those that are being built will do
 * for the waiting run requests. */
static void executors_grow(struct executors *executors)
{
    bool is_held = executors->held_init_fd >= 0;
    struct executor *unused = executors->all + executors->open_end;
    const struct run_request *request;
    AUTO_FD int fd = -1;
    AUTO_FD int far_fd = -1;
    int wanted = 0;

    TAILQ_FOREACH (request, &executors->waiting, link)
        wanted++;
    for (struct executor *executor = executors->all;
         executor < executors->all + executors->open_end; executor++) {
        wanted -= executor->fd >= 0 && executor->request == NULL;
        unused = executor->fd < 0 ? executor : unused;
    }
    if (wanted <= 0 || unused == executors->all + executors->settings.count_max)
        return;

    struct order order = {.kind = ORDER_EXECUTOR,
                          .executor_number = (unsigned)(unused - executors->all)};
    int order_fd = is_held ? executors->held_init_fd : executors->orders_fd;
    if (packet_pair(&fd, &far_fd) < 0 ||
        packet_send(order_fd, &order, sizeof(order), &far_fd, 1) < 0) {
        executors->is_broken |= is_held;
        return;
    }
    executor_watch(executors, unused, TAKE_FD(fd));
    unused->is_tentative = !is_held;
    if (!is_held)
        timer_start(executors->shrink, EXTRA_EXECUTORS_KEPT_MS);
}

/* Closes a launcher's extra executors that are parked, as long as its usual number stay ready. */
static void on_shrink(int fd, short what, void *context)
{
    struct executors *executors = context;
    struct executor *executor;
    unsigned parked = 0;

    TAILQ_FOREACH (executor, &executors->parked, link)
        parked++;
    for (executor = executors->all + executors->settings.count;
         executor < executors->all + executors->open_end; executor++) {
        if (executor->is_parked && parked > executors->settings.count) {
            TAILQ_REMOVE(&executors->parked, executor, link);
            executor->is_parked = false;
            executor_close(executor);
            parked--;
        }
        if (executor->fd >= 0)
            timer_start(executors->shrink, EXTRA_EXECUTORS_KEPT_MS);
    }
}

struct executors *executors_make(struct event_base *loop, const struct executors_settings *settings,
                                 int held_init_fd)
{
    struct executors *executors = memory_new(sizeof(*executors));

    executors->settings = *settings;
    executors->loop = loop;
    executors->held_init_fd = held_init_fd;
    executors->orders_fd = -1;
    executors->settings.count_max = MAX(settings->count, settings->count_max);
    executors->all = memory_new(executors->settings.count_max * sizeof(*executors->all));
    executors->shrink = timer_new(loop, on_shrink, executors);
    executors->review = timer_new(loop, on_review, executors);
    TAILQ_INIT(&executors->parked);
    TAILQ_INIT(&executors->waiting);
    return executors;
}

struct executors *executors_new_held(struct event_base *loop,
                                     const struct executors_settings *settings, int held_init_fd)
{
    spawn_limit_sends(held_init_fd);
    return executors_make(loop, settings, held_init_fd);
}

void executors_free(struct executors *executors)
{
    if (executors == NULL)
        return;
    for (unsigned i = 0; i < executors->open_end; i++) {
        executor_close(&executors->all[i]);
        run_request_free(executors->all[i].request);
    }
    for (struct run_request *next = TAILQ_FIRST(&executors->waiting); next != NULL;)
        run_request_free(TAKE(next, TAILQ_NEXT(next, link)));
    fd_release(&executors->orders_fd);
    loop_forget(&executors->shrink);
    if (executors->launcher_pid > 0)
        program_reap(executors->launcher_pid, LAUNCHER_TIMEOUT_MS);
    loop_forget(&executors->review);
    loop_forget(&executors->start_deadline);
    free(executors->all);
    free(executors);
}

void executors_free_unawaited(struct executors *executors)
{
    if (executors != NULL && executors->launcher_pid > 0)
        reaper_adopt(executors->loop, TAKE(executors->launcher_pid, 0), LAUNCHER_TIMEOUT_MS);
    executors_free(executors);
}

const struct report *executors_host(const struct executors *executors)
{
    return &executors->host;
}

bool executors_are_idle(const struct executors *executors)
{
    for (unsigned i = 0; i < executors->open_end; i++)
        if (executors->all[i].request != NULL)
            return false;
    return TAILQ_EMPTY(&executors->waiting);
}

static void run_control(struct run *run, enum run_command command)
{
    static const enum order_kind kinds[] = {
        [RUN_RESIZE] = ORDER_RESIZE,
        [RUN_STOP] = ORDER_STOP,
        [RUN_PAUSE] = ORDER_PAUSE,
        [RUN_RESUME] = ORDER_RESUME,
        [RUN_COUNT_PAUSES] = ORDER_COUNT_PAUSES,
    };
    struct run_request *request = run->state;
    struct order order = {kinds[command], .rows = run->rows, .columns = run->columns};

    if (request->executor != NULL && command == RUN_SIGNAL) {
        signal_send(request);
    } else if (request->executor != NULL) {
        order_send(request->executor->fd, &order, NULL, 0);
    } else if (command == RUN_STOP) {
        request->order.kind = ORDER_STOP;
        timer_start(request->executors->review, 0);
    }
}

int executors_start(struct executors *executors, struct run *run, const char *own_path)
{
    struct run_request *request = NULL;

    int status = run_request_new(run, own_path, &request);
    if (status < 0)
        return status;

    run->control = run_control;
    run->state = request;
    request->executors = executors;
    TAILQ_INSERT_TAIL(&executors->waiting, request, link);
    run_requests_match(executors);
    if (!TAILQ_EMPTY(&executors->waiting) && !executors->is_broken)
        executors_grow(executors);
    if (executors->is_broken)
        timer_start(executors->review, 0);
    return 0;
}
