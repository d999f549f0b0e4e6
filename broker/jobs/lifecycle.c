#include "broker/jobs/lifecycle.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "broker/cluster/cluster.h"
#include "broker/held/placement.h"
#include "broker/jobs/approval.h"
#include "broker/jobs/queue.h"
#include "broker/jobs/record.h"
#include "broker/jobs/registry.h"
#include "broker/pool/matching.h"
#include "broker/pool/pool.h"
#include "broker/watch/meter.h"
#include "proto/result.h"

#define STORE_RETRY_MS 1000

static void phase_enter(struct job *job, enum phase phase)
{
    job->phase = phase;
    loop_forget(&job->phase_timer);
    registry_recount(job);
}

static void phase_timer_start(struct job *job, event_callback_fn callback, int64_t delay_ms)
{
    job->phase_timer = timer_new(job->broker->loop, callback, job);
    timer_start(job->phase_timer, delay_ms);
}

static bool job_awaits_files(const struct job *job)
{
    return job->sizes[STREAM_FILES] < job->metadata->upload_bytes;
}

static struct worker_group *worker_group_for(const struct job *job)
{
    return pool_group(job->broker->pool, grant_parameters(job->grant)->environment.name);
}

/* A job's grant can change while its row or its lease is being written. */
static bool job_fits_group(const struct job *job)
{
    return job_is_cleared(job) && job->group == worker_group_for(job);
}

/* The worker that a cleared job could have at once; NULL if it has to wait. */
static struct worker *worker_at_hand(const struct job *job)
{
    if (!job_takes_slot(job))
        return placement_worker(job);
    if (!job_is_within_quota(job) || !queue_is_empty(job->group->queue))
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

/* It keeps its place at the front, and the attempt that never began is not counted. */
static void slot_return(struct job *job)
{
    pool_release(job);
    job->attempt--;
    record_update(job, NULL, NULL);
    job->has_had_turn = true;
    lifecycle_enqueue(job);
}

void lifecycle_begin(struct job *job)
{
    registry_add(job);
    job->group = worker_group_for(job);
    struct worker *worker =
        !job_awaits_files(job) && job_is_cleared(job) ? worker_at_hand(job) : NULL;
    if (worker != NULL)
        slot_take(job, worker);
}

void lifecycle_discard(struct job *job)
{
    struct broker *broker = job->broker;

    pool_release(job);
    registry_remove(job);
    lifecycle_dispatch(broker);
}

static void job_start(struct job *job, Bytes payload)
{
    if (!job_fits_group(job) || placement_has_left(job)) {
        slot_return(job);
        return;
    }
    if (job->leased_grant != job->grant) {
        grant_snapshot_note(job);
        record_update(job, NULL, NULL);
    }
    job->has_had_turn = true;
    job->waited_us += clock_steady_us() - job->queued_us;
    phase_enter(job, PHASE_RUNNING);
    pool_order_start(job, payload);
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
        /* If a slot was reserved, its worker went while the row was being written. */
        if (job->attempt > 0)
            record_update(job, NULL, NULL);
        lifecycle_enqueue(job);
    }
}

void lifecycle_reattach(struct job *job)
{
    pool_adopt(job->broker->pool, job);
    phase_enter(job, PHASE_RUNNING);
}

void lifecycle_withdraw(struct job *job)
{
    bool was_running = job->phase >= PHASE_RUNNING;
    /* One that is finishing has given up its slot, but its worker still holds it. */
    struct worker *worker =
        was_running ? pool_find(job->broker->pool, job->worker_id) : job->worker;

    if (job->phase == PHASE_QUEUED)
        queue_remove(job->queue, job);
    /* If its worker is still here, it takes the job back by registering again. */
    if (worker != NULL)
        pool_unsettle(worker);
    pool_release(job);
    loop_forget(&job->phase_timer);
    registry_remove(job);
    job->phase = was_running ? PHASE_RUNNING : PHASE_HELD;
    job->grant = NULL;
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT && !job->is_spooled; stream++)
        job->sizes[stream] = 0;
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

static void on_sandbox_store_overdue(int fd, short what, void *context)
{
    struct error error;

    error_set(&error, ERROR_SHELF_AWAY, "worker");
    lifecycle_stop(context, &error);
}

/* A worker that is restarting gets one lease's time to come back. */
static void sandbox_approach(struct job *job)
{
    struct worker *worker = placement_worker(job);

    job->group = worker_group_for(job);
    if (worker != NULL) {
        lease_start(job, worker);
    } else if (job->phase != PHASE_HELD || job->phase_timer == NULL) {
        phase_enter(job, PHASE_HELD);
        phase_timer_start(job, on_sandbox_store_overdue,
                          (int64_t)job->broker->authority.policy->bounds.lease_ms);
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
    struct broker *broker = job->broker;

    if (job_awaits_files(job)) {
        phase_enter(job, PHASE_UPLOADING);
        phase_timer_start(job, on_upload_stalled,
                          (int64_t)broker->authority.policy->bounds.upload_idle_ms);
    } else if (job_awaits_approval(job)) {
        phase_enter(job, PHASE_AWAITING_APPROVAL);
        if (job->metadata->approval == NULL) {
            job->metadata->approval = approval_new(broker, job->arena);
            record_update(job, NULL, NULL);
        }
        phase_timer_start(job, on_approval_overdue, approval_left_ms(job));
    } else if (!job_is_cleared(job)) {
        phase_enter(job, PHASE_HELD);
    } else if (job_relies_on_approval(job) && approval_left_ms(job) == 0) {
        phase_enter(job, PHASE_HELD);
        approval_expire(job);
    } else if (!job_takes_slot(job)) {
        sandbox_approach(job);
    } else {
        phase_enter(job, PHASE_QUEUED);
        job->group = worker_group_for(job);
        queue_push(job->group->queue, job);
        balance_soon(broker->cluster);
        if (job_relies_on_approval(job))
            phase_timer_start(job, on_approval_overdue, approval_left_ms(job));
    }
    lifecycle_dispatch(broker);
}

void lifecycle_reconsider(struct job *job)
{
    if (job->phase == PHASE_QUEUED && !job_fits_group(job))
        queue_remove(job->queue, job);
    else if (job->phase != PHASE_AWAITING_APPROVAL && job->phase != PHASE_HELD)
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
    /* With no queue to wait in, it would try again without a pause. */
    if (!job_takes_slot(job)) {
        struct error error;

        error_set(&error, ERROR_STORE_UNAVAILABLE, "store");
        lifecycle_stop(job, &error);
        return;
    }
    pool_pause(job->broker->pool, STORE_RETRY_MS);
    slot_return(job);
}

void lifecycle_dispatch(struct broker *broker)
{
    struct job *job;

    for (struct worker_group *group = pool_first_group(broker->pool); group != NULL;
         group = group->next) {
        struct worker *worker;

        while ((job = matching_next(broker, group, &worker)) != NULL)
            lease_start(job, worker);
    }
}

static void on_result_written(struct job *job, int status);

static void on_result_retry(int fd, short what, void *context)
{
    record_result(context, on_result_written);
}

/* A result that cannot be stored is told as an error, and stays in memory until it can be. */
static void on_result_written(struct job *job, int status)
{
    /* It may have been written after all, so nobody is told anything else. */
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
    if (status < 0)
        phase_timer_start(job, on_result_retry, STORE_RETRY_MS);
    else
        registry_remove(job);
    /* Under a shared store, the spool is only a copy, which goes with the remote job. */
    if (status == 0 && job->is_spooled && job->broker->cluster != NULL)
        remote_job_retain(job);
    job_wake(job);
}

void lifecycle_finish(struct job *job, const PbResult *result)
{
    if (job->phase >= PHASE_FINISHING)
        return;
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
    placement_job_ended(job);
    meter_count_result(job->broker->meter, job->result);
    log_event("job.finished", "job_id", job->id, "owner", job->owner, "verdict",
              job->result->verdict);
    record_result(job, on_result_written);
    lifecycle_dispatch(job->broker);
}

static void job_requeue(struct job *job)
{
    if (job->phase == PHASE_RUNNING)
        job->queued_us = clock_steady_us();
    /* Before its row is written, which would else go on saying that it runs. */
    phase_enter(job, PHASE_HELD);
    spool_remove(&job->broker->spool, job->id, 0, OUTPUT_STREAM_COUNT);
    job->is_spooled = false;
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        job->sizes[stream] = 0;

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
        /* An approval is for one run. */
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
        pool_order_cancel(job);
    } else if (job->phase != PHASE_ADMITTING) {
        stopped_finish(job);
    }
}
