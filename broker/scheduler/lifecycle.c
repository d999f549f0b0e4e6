#include "broker/scheduler/lifecycle.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "broker/core/counters.h"
#include "broker/job/queue.h"
#include "broker/job/record.h"
#include "broker/job/registry.h"
#include "broker/job/streams.h"
#include "broker/pool/matching.h"
#include "broker/pool/orders.h"
#include "broker/pool/pool.h"
#include "broker/scheduler/approval.h"
#include "proto/model/result.h"

#define STORE_RETRY_MS 1000

static struct scheduler *scheduler_of(const struct job *job)
{
    return CONTAINER_OF(job->registry, struct scheduler, registry);
}

static void phase_enter(struct job *job, enum phase phase)
{
    job_set_phase(job, phase);
    registry_recount(job);
}

static void phase_timer_start(struct job *job, event_callback_fn callback, int64_t delay_ms)
{
    job->phase_timer = timer_new(job->core->loop, callback, job);
    timer_start(job->phase_timer, delay_ms);
}

static bool job_awaits_files(const struct job *job)
{
    return job->sizes[STREAM_FILES] < job->metadata->upload_bytes;
}

static struct worker_group *worker_group_for(const struct job *job)
{
    return pool_group(&scheduler_of(job)->pool, grant_parameters(job->grant)->environment.name);
}

static struct worker *sandbox_worker_for(const struct job *job)
{
    const struct placement *placement = &scheduler_of(job)->placement;

    return placement->pick_worker(placement->context, job);
}

/* A job's grant can change while its row or its lease is being written. */
static bool job_fits_group(const struct job *job)
{
    return job_may_start(job) && job->group == worker_group_for(job);
}

/* Returns the worker that could take this job at once, or NULL if the job has to wait. */
static struct worker *worker_available(const struct job *job)
{
    if (!job_takes_slot(job))
        return sandbox_worker_for(job);
    if (!matching_is_within_quota(job) || !queue_is_empty(job->group->queue))
        return NULL;
    return matching_find_worker(job);
}

static void grant_snapshot_note(struct job *job)
{
    job->leased_grant = job->grant;
    job->metadata->snapshot = grant_snapshot(job->grant, job->arena);
}

static void slot_take(struct job *job, struct worker *worker)
{
    grant_snapshot_note(job);
    pool_reserve(worker, job);
    job->attempt++;
    job->stdin_taken = 0;
    registry_recount(job);
}

/* Undoes a lease that never reached the worker. The job goes to the front of the queue, and the
 * attempt is not counted. */
static void slot_return(struct job *job)
{
    pool_release(job);
    job->attempt--;
    record_update(job, NULL, NULL);
    job->was_dequeued = true;
    lifecycle_enqueue(job);
}

void lifecycle_add(struct scheduler *scheduler, struct job *job)
{
    registry_add(&scheduler->registry, job);
    if (!job_takes_slot(job))
        scheduler->placement.on_job_added(scheduler->placement.context, job);
}

static void job_remove(struct job *job)
{
    const struct placement *placement = &scheduler_of(job)->placement;

    if (!job_takes_slot(job))
        placement->on_job_removed(placement->context, job);
    registry_remove(job);
}

void lifecycle_begin(struct scheduler *scheduler, struct job *job)
{
    lifecycle_add(scheduler, job);
    job->group = worker_group_for(job);
    struct worker *worker =
        !job_awaits_files(job) && job_may_start(job) ? worker_available(job) : NULL;
    if (worker != NULL)
        slot_take(job, worker);
}

void lifecycle_discard(struct job *job)
{
    struct scheduler *scheduler = scheduler_of(job);

    pool_release(job);
    job_remove(job);
    job_set_phase(job, PHASE_FINISHED);
    lifecycle_dispatch(scheduler);
}

static void job_start(struct job *job, Bytes payload)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const struct placement *placement = &scheduler_of(job)->placement;
    const PbPlacement *sandbox = NULL;
    struct error error;

    /* The worker is not left to refuse this, because an older one would not know that it must. */
    if (job_fits_group(job) && grant_parameters(job->grant)->needs_gvisor &&
        !job->worker->has_gvisor) {
        error_set(&error, ERROR_GVISOR_UNAVAILABLE, "isolation");
        lifecycle_finish(job, result_from_error(job->arena, &error));
        return;
    }
    if (!job_fits_group(job) ||
        (!job_takes_slot(job) &&
         (sandbox = placement->prepare_start(placement->context, job, arena)) == NULL)) {
        slot_return(job);
        return;
    }
    if (job->leased_grant != job->grant) {
        grant_snapshot_note(job);
        record_update(job, NULL, NULL);
    }
    job->was_dequeued = true;
    job->waited_us += clock_steady_us() - job->queued_us;
    phase_enter(job, PHASE_RUNNING);
    order_start(job, payload, sandbox);
    job_wake(job);
}

static void stopped_finish(struct job *job)
{
    PbResult *result = job->imposed_result;

    if (result == NULL) {
        result = pb_result_new(job->arena);
        result->verdict = VERDICT_CANCELLED;
    }
    lifecycle_finish(job, result);
}

void lifecycle_admitted(struct job *job, Bytes payload)
{
    if (job->metadata->cancelled) {
        stopped_finish(job);
    } else if (job->worker != NULL) {
        job_start(job, payload);
    } else {
        /* If the job has an attempt, it had a slot, and lost its worker while the row was being
         * written. */
        if (job->attempt > 0)
            record_update(job, NULL, NULL);
        lifecycle_enqueue(job);
    }
}

void lifecycle_resume(struct job *job)
{
    if (text_is_empty(job->worker_id)) {
        lifecycle_admitted(job, bytes_of(NULL, 0));
        return;
    }
    pool_adopt(&scheduler_of(job)->pool, job);
    phase_enter(job, PHASE_RUNNING);
}

void lifecycle_withdraw(struct job *job)
{
    bool was_running = job->phase >= PHASE_RUNNING;
    /* A job that is finishing has given up its slot, but its worker still has the lease. */
    struct worker *worker =
        was_running ? pool_find(&scheduler_of(job)->pool, job->worker_id) : job->worker;

    if (job->phase == PHASE_QUEUED)
        queue_remove(job->queue, job);
    /* If its worker is still connected here, it brings the job back by registering again. */
    if (worker != NULL)
        pool_disconnect(worker);
    pool_release(job);
    job_remove(job);
    job_set_phase(job, was_running ? PHASE_RUNNING : PHASE_BLOCKED);
    job->grant = NULL;
    if (!job->is_spooled)
        job_output_reset(job);
}

static void on_upload_stalled(int fd, short what, void *context)
{
    struct job *job = context;
    struct error error;

    error_set(&error, ERROR_UPLOAD_STALLED, job->id);
    lifecycle_stop(job, &error);
}

static void on_approval_overdue(int fd, short what, void *context)
{
    approval_expire(context);
}

static void on_lease_written(struct job *job, uint32_t attempt, int status, Bytes payload);

static void lease_start(struct job *job, struct worker *worker)
{
    slot_take(job, worker);
    phase_enter(job, PHASE_LEASING);
    record_lease(job, on_lease_written);
}

static void on_worker_overdue(int fd, short what, void *context)
{
    struct error error;

    error_set(&error, ERROR_SHELF_AWAY, "worker");
    lifecycle_stop(context, &error);
}

/* If the sandbox's worker is away, it may be restarting, so the job waits for it for one lease. */
static void sandbox_job_place(struct job *job)
{
    struct worker *worker = sandbox_worker_for(job);

    job->group = worker_group_for(job);
    if (worker != NULL) {
        lease_start(job, worker);
    } else if (job->phase != PHASE_BLOCKED || job->phase_timer == NULL) {
        phase_enter(job, PHASE_BLOCKED);
        phase_timer_start(job, on_worker_overdue, (int64_t)core_bounds(job->core)->lease_ms);
    }
}

static int64_t approval_left_ms(const struct job *job)
{
    return MAX((int64_t)job->metadata->approval->expires_ms - clock_calendar_ms(), 0);
}

static bool job_relies_on_approval(const struct job *job)
{
    return job->metadata->approval != NULL && grant_parameters(job->grant)->needs_approval;
}

void lifecycle_enqueue(struct job *job)
{
    if (job_awaits_files(job)) {
        phase_enter(job, PHASE_UPLOADING);
        phase_timer_start(job, on_upload_stalled, (int64_t)core_bounds(job->core)->upload_idle_ms);
    } else if (job_awaits_approval(job)) {
        phase_enter(job, PHASE_AWAITING_APPROVAL);
        if (job->metadata->approval == NULL) {
            job->metadata->approval = approval_new(job->core, job->arena);
            record_update(job, NULL, NULL);
        }
        phase_timer_start(job, on_approval_overdue, approval_left_ms(job));
    } else if (!job_may_start(job)) {
        phase_enter(job, PHASE_BLOCKED);
    } else if (job_relies_on_approval(job) && approval_left_ms(job) == 0) {
        phase_enter(job, PHASE_BLOCKED);
        approval_expire(job);
    } else if (!job_takes_slot(job)) {
        sandbox_job_place(job);
    } else {
        phase_enter(job, PHASE_QUEUED);
        job->group = worker_group_for(job);
        queue_push(job->group->queue, job);
        core_notify(job->core, EVENT_JOB_QUEUED, job->id);
        if (job_relies_on_approval(job))
            phase_timer_start(job, on_approval_overdue, approval_left_ms(job));
    }
    lifecycle_dispatch(scheduler_of(job));
}

void lifecycle_reconsider(struct job *job)
{
    if (job->phase == PHASE_QUEUED && !job_fits_group(job))
        queue_remove(job->queue, job);
    else if (job->phase != PHASE_AWAITING_APPROVAL && job->phase != PHASE_BLOCKED)
        return;

    /* Its row must not go on saying that it waits for an approval that is no longer needed. */
    if (job->phase == PHASE_AWAITING_APPROVAL && !job_awaits_approval(job))
        record_update(job, NULL, NULL);
    lifecycle_enqueue(job);
}

static void on_lease_written(struct job *job, uint32_t attempt, int status, Bytes payload)
{
    if (job->phase != PHASE_LEASING || job->attempt != attempt)
        return;
    if (status == 0) {
        job_start(job, payload);
        return;
    }
    /* A job in a held sandbox has no queue to wait in, so it fails. Otherwise it would retry
     * without a pause. */
    if (!job_takes_slot(job)) {
        struct error error;

        error_set(&error, ERROR_STORE_UNAVAILABLE, "store");
        lifecycle_stop(job, &error);
        return;
    }
    scheduler_of(job)->pool.is_paused = true;
    timer_start(scheduler_of(job)->pause, STORE_RETRY_MS);
    slot_return(job);
}

void lifecycle_dispatch(struct scheduler *scheduler)
{
    struct worker *worker;
    struct job *job;

    for (struct worker_group *group = scheduler->pool.groups; group != NULL; group = group->next)
        while ((job = matching_next(group, &worker)) != NULL)
            lease_start(job, worker);
}

static void on_result_written(struct job *job, int status);

static void on_result_retry(int fd, short what, void *context)
{
    record_result(context, on_result_written);
}

/* If a result cannot be stored, callers get an error in its place. The job stays in memory, and the
 * write is tried again. */
static void on_result_written(struct job *job, int status)
{
    /* The connection was lost, so the write may have succeeded. Callers are told nothing until a
     * retry settles that. */
    if (status == -ENOTCONN) {
        loop_forget(&job->phase_timer);
        phase_timer_start(job, on_result_retry, STORE_RETRY_MS);
        return;
    }
    if (status < 0 && job->phase == PHASE_FINISHING && result_is_judged(job->result)) {
        struct error error;
        error_set(&error, ERROR_OUTPUT_LOST, job->id, "the store cannot be written");
        record_compose(job, result_from_error(job->arena, &error));
    }
    phase_enter(job, PHASE_FINISHED);
    if (status < 0) {
        phase_timer_start(job, on_result_retry, STORE_RETRY_MS);
    } else {
        core_notify(job->core, EVENT_JOB_FINISHED, job->id);
        job_remove(job);
    }
    job_wake(job);
}

void lifecycle_finish(struct job *job, const PbResult *result)
{
    if (job->phase >= PHASE_FINISHING)
        return;

    const struct placement *placement = &scheduler_of(job)->placement;
    if (job->phase == PHASE_QUEUED)
        queue_remove(job->queue, job);
    if (job->phase != PHASE_RUNNING)
        job->waited_us += clock_steady_us() - job->queued_us;
    if (job->phase != PHASE_RUNNING && job->worker != NULL)
        job->metadata->unstarted_attempts++;
    pool_release(job);
    loop_forget(&job->attachment_timer);
    phase_enter(job, PHASE_FINISHING);

    record_compose(job, job->imposed_result != NULL ? job->imposed_result
                                                    : message_copy(job->arena, result));
    if (!job_takes_slot(job))
        placement->on_job_ended(placement->context, job);
    counters_add_result(&job->core->counters, job->result);
    log_event("job.finished", "job_id", job->id, "owner", job->owner, "verdict",
              job->result->verdict);
    record_result(job, on_result_written);
    lifecycle_dispatch(scheduler_of(job));
}

static void job_requeue(struct job *job)
{
    if (job->phase == PHASE_RUNNING)
        job->queued_us = clock_steady_us();
    /* The phase changes before the row is written, so that the row no longer says that the job is
     * running. */
    phase_enter(job, PHASE_BLOCKED);
    job_output_reset(job);
    record_update(job, NULL, NULL);
    lifecycle_enqueue(job);
    job_wake(job);
}

void lifecycle_interrupt(struct job *job, enum interruption how, const char *reason)
{
    bool may_have_run = job->phase == PHASE_RUNNING && how == INTERRUPTION_LOST;

    if (job->phase != PHASE_RUNNING || how == INTERRUPTION_NEVER_STARTED)
        job->metadata->unstarted_attempts++;
    pool_release(job);
    if (job->phase == PHASE_ADMITTING)
        return;

    if (job->metadata->cancelled) {
        stopped_finish(job);
    } else if (may_have_run && job->metadata->retries_left == 0) {
        struct error error;
        error_set(&error, ERROR_WORKER_LOST, job->id, reason);
        lifecycle_finish(job, result_from_error(job->arena, &error));
    } else {
        job->metadata->retries_left -= may_have_run;
        /* An approval is for one run, so a job that has run needs a new one. */
        if (job->phase == PHASE_RUNNING)
            job->metadata->approval = NULL;
        job_requeue(job);
    }
}

void lifecycle_stop(struct job *job, const struct error *error)
{
    if (job->phase >= PHASE_FINISHING || job->metadata->cancelled)
        return;
    job->metadata->cancelled = true;
    if (error != NULL)
        job->imposed_result = result_from_error(job->arena, error);

    if (job->phase == PHASE_RUNNING) {
        record_update(job, NULL, NULL);
        order_cancel(job);
        wait_queue_wake(&job->held_back);
    } else if (job->phase != PHASE_ADMITTING) {
        stopped_finish(job);
    }
}

static void on_pause_over(int fd, short what, void *context)
{
    struct scheduler *scheduler = context;

    scheduler->pool.is_paused = false;
    lifecycle_dispatch(scheduler);
}

void scheduler_init(struct scheduler *scheduler, struct core *core)
{
    *scheduler = (struct scheduler){core, .pause = timer_new(core->loop, on_pause_over, scheduler)};
    registry_init(&scheduler->registry, core);
    pool_init(&scheduler->pool, core);
}

void scheduler_done(struct scheduler *scheduler)
{
    pool_done(&scheduler->pool);
    registry_done(&scheduler->registry);
    loop_forget(&scheduler->pause);
}
