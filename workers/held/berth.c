#include "workers/held/berth.h"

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

static void turn_ask(struct berth *berth)
{
    event_active(berth->turn, EV_TIMEOUT, 0);
}

static char *berth_path(const struct berth *berth, const char *name, struct arena *arena)
{
    return arena_format(arena, "%s/%s/%s", berth->shelf->path, berth->id, name);
}

static void visit_end(struct visit *visit, struct report report)
{
    struct claim *claim = &visit->task->claim;

    fds_release(claim->fds, JOB_FD_COUNT);
    claim->on_ended(claim->context, &report);
}

/* The task's `fault` says why. */
static void visit_fail(struct visit *visit)
{
    visit->task->stop = MAX(visit->task->stop, TASK_STOP_FAULT);
    visit_end(visit, (struct report){.outcome.ending = ENDING_STOPPED});
}

static void processes_end(struct berth *berth)
{
    struct visit *visit;

    TAILQ_FOREACH (visit, &berth->running, link)
        task_stop(visit->task, TASK_STOP_CANCEL);
    keep_stop(berth->keep);
}

/* A sandbox whose files have gone is never passed off as an empty one. */
static int home_ensure(const struct berth *berth, const struct visit *visit, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *home = berth_path(berth, HELD_HOME_NAME, arena);

    if (berth->is_doomed || (!visit->placement->may_create && access(home, F_OK) < 0))
        return error_set(error, ERROR_SANDBOX_LOST, "sandbox");
    if (!visit->placement->may_create || operation_is(visit->placement->operation, CALL_FORK))
        return 0;

    int status = folder_make_parents(AT_FDCWD, home, S_IRWXU);
    if (status == 0 && mkdir(home, S_IRWXU) < 0 && errno != EEXIST)
        status = -errno;
    return status < 0 ? error_set_file(error, "create", "the sandbox's folder", status) : 0;
}

/* Each function named _advance returns false if the visit has to wait. */
static bool archive_advance(struct berth *berth, struct visit *visit)
{
    AUTO_ARENA struct arena *arena = arena_new();

    if (berth->keep != NULL && operation_is(visit->placement->operation, CALL_RESTORE)) {
        processes_end(berth);
        return false;
    }
    if (berth->archiver == NULL)
        berth->archiver =
            archiver_new(berth->shelf->worker->loop,
                         visit_order_archive(visit, berth->shelf->path, arena), berth->turn);
    if (archiver_report(berth->archiver) == NULL)
        return false;

    int status = visit_adopt_archive(visit, archiver_report(berth->archiver), &visit->task->fault);
    archiver_free(TAKE_POINTER(berth->archiver));
    if (status < 0)
        visit_fail(visit);
    else if (visit_is_archival(visit))
        visit_end(visit, (struct report){.outcome.ending = ENDING_BY_ITSELF});
    return true;
}

static bool keep_advance(struct berth *berth, struct visit *visit)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct task *task = visit->task;

    if (berth->keep != NULL) {
        processes_end(berth);
        return false;
    }

    const char *home = berth_path(berth, HELD_HOME_NAME, arena);
    if (home_furnish(home, visit->terms.layout, &task->fault) < 0) {
        visit_fail(visit);
        return true;
    }

    int status = keep_new(berth->shelf, home, &visit->terms, berth->turn, &berth->keep);
    if (status < 0) {
        error_set(&task->fault, ERROR_WORKER_LOST, task->hold->job_id, strerror(-status));
        visit_fail(visit);
        return true;
    }
    visit->has_waited_for_keep = true;
    return false;
}

static void visit_start(struct berth *berth, struct visit *visit)
{
    struct task *task = visit->task;

    task->abilities = berth->keep->start.abilities;
    if (!visit->is_best_effort && task->abilities.cgroup_version == 0) {
        error_set(&task->fault, ERROR_LIMITS_UNENFORCEABLE, "enforcement");
        visit_fail(visit);
    } else if (operation_is(visit->placement->operation, CALL_ACQUIRE)) {
        visit_end(visit, (struct report){.outcome.ending = ENDING_BY_ITSELF});
    } else {
        TAILQ_REMOVE(&berth->waiting, visit, link);
        TAILQ_INSERT_TAIL(&berth->running, visit, link);
        task->lanes = berth->keep->lanes;
        lanes_run(task->lanes, &task->claim);
    }
}

static bool visit_advance(struct berth *berth, struct visit *visit)
{
    const struct keep *keep = berth->keep;

    if (berth->archiver == NULL && home_ensure(berth, visit, &visit->task->fault) < 0) {
        visit_fail(visit);
        return true;
    }
    if (visit->needs_archive)
        return archive_advance(berth, visit);

    /* If its profile has changed, the sandbox is built anew. */
    if (keep == NULL || !keep_has_terms(keep, &visit->terms))
        return keep_advance(berth, visit);
    if (keep->state == KEEP_RUNNING)
        visit_start(berth, visit);
    return keep->state == KEEP_RUNNING;
}

/* Work on the files is never cut short, so that its result is true. */
static void stopped_visits_end(struct berth *berth)
{
    struct visit *next;

    for (struct visit *visit = TAILQ_FIRST(&berth->waiting); visit != NULL; visit = next) {
        next = TAILQ_NEXT(visit, link);
        if (visit->task->stop != TASK_STOP_NONE &&
            (berth->archiver == NULL || visit != TAILQ_FIRST(&berth->waiting)))
            visit_end(visit, (struct report){.outcome.ending = ENDING_STOPPED});
    }
}

static void keep_bury(struct berth *berth)
{
    struct visit *first = TAILQ_FIRST(&berth->waiting);
    struct failure failure = berth->keep->start.failure;
    bool had_started = berth->keep->start.kind == REPORT_READY;

    keep_free(TAKE_POINTER(berth->keep));
    if (first != NULL && first->has_waited_for_keep)
        visit_end(first, (struct report){.outcome.ending = had_started ? ENDING_SANDBOX_DIED
                                                                       : ENDING_SETUP_FAILED,
                                         .failure = failure});
}

/* Returns whether it is over. */
static bool removal_advance(struct berth *berth)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbArchiveOrder *order = pb_archive_order_new(arena);

    order->folder = path_join(berth->shelf->path, berth->id, arena);
    order->removes_folder = true;
    order->ids = (PbIdMap *)steward_image_ids(&berth->shelf->worker->steward);
    if (!TAKE(berth->is_being_removed, true))
        berth->archiver = archiver_new(berth->shelf->worker->loop, order, berth->turn);

    const PbArchiveReport *report = archiver_report(berth->archiver);
    if (report != NULL && report->error_number != 0 && report->error_number != ENOENT)
        log_line("Cannot remove %s: %s.", order->folder, strerror((int)report->error_number));
    return report != NULL;
}

static void on_turn(int fd, short what, void *context)
{
    struct berth *berth = context;

    if (!berth->is_being_removed) {
        stopped_visits_end(berth);
        if (berth->keep != NULL && berth->keep->state == KEEP_GONE && TAILQ_EMPTY(&berth->running))
            keep_bury(berth);
        while (!TAILQ_EMPTY(&berth->waiting) && visit_advance(berth, TAILQ_FIRST(&berth->waiting)))
            stopped_visits_end(berth);
        if (berth->keep != NULL || !TAILQ_EMPTY(&berth->waiting))
            return;
    }
    if (berth->is_doomed && !removal_advance(berth))
        return;

    while (!TAILQ_EMPTY(&berth->waiting))
        visit_end(TAILQ_FIRST(&berth->waiting), (struct report){.outcome.ending = ENDING_STOPPED});
    berth_free(berth);
}

static struct berth *berth_obtain(struct shelf *shelf, const char *id)
{
    struct berth *berth = index_find(&shelf->by_id, id);

    if (berth != NULL)
        return berth;

    shelf_take_over(shelf, id);
    berth = memory_new(sizeof(*berth));
    berth->shelf = shelf;
    berth->turn = timer_new(shelf->worker->loop, on_turn, berth);
    text_copy(berth->id, sizeof(berth->id), id);
    TAILQ_INIT(&berth->waiting);
    TAILQ_INIT(&berth->running);
    TAILQ_INSERT_TAIL(&shelf->berths, berth, link);
    index_add(&shelf->by_id, berth->id, berth);
    return berth;
}

void berth_free(struct berth *berth)
{
    TAILQ_REMOVE(&berth->shelf->berths, berth, link);
    index_remove(&berth->shelf->by_id, berth->id);
    keep_free(berth->keep);
    archiver_free(berth->archiver);
    loop_forget(&berth->turn);
    free(berth);
}

void berth_admit(struct shelf *shelf, struct visit *visit)
{
    shelf_take_over(shelf, visit->placement->source_id);
    visit->berth = berth_obtain(shelf, visit->placement->sandbox_id);
    TAILQ_INSERT_TAIL(&visit->berth->waiting, visit, link);
    turn_ask(visit->berth);
}

void berth_nudge(const struct visit *visit)
{
    turn_ask(visit->berth);
}

struct keep *berth_leave(struct visit *visit)
{
    struct berth *berth = TAKE_POINTER(visit->berth);
    bool has_run = visit->task->lanes != NULL;

    if (berth == NULL)
        return NULL;

    TAILQ_REMOVE(has_run ? &berth->running : &berth->waiting, visit, link);
    turn_ask(berth);
    return has_run ? berth->keep : NULL;
}

void berth_stop(struct shelf *shelf, const char *id)
{
    struct berth *berth = shelf != NULL ? index_find(&shelf->by_id, id) : NULL;

    if (berth != NULL)
        processes_end(berth);
}

void berth_remove(struct shelf *shelf, const char *id)
{
    if (shelf == NULL || !sandbox_id_is_valid(id))
        return;

    struct berth *berth = berth_obtain(shelf, id);
    berth->is_doomed = true;
    processes_end(berth);
    turn_ask(berth);
}

void berths_stop_all(struct shelf *shelf)
{
    for (struct berth *berth = shelf != NULL ? TAILQ_FIRST(&shelf->berths) : NULL; berth != NULL;
         berth = TAILQ_NEXT(berth, link))
        processes_end(berth);
}
