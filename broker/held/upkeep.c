#include "broker/held/upkeep.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "broker/cluster/cluster.h"
#include "broker/held/calls.h"
#include "broker/held/contents.h"
#include "broker/held/recheck.h"
#include "broker/held/takeover.h"
#include "broker/jobs/lifecycle.h"
#include "broker/pool/pool.h"

#define SWEEP_INTERVAL_MS 10000
#define RECHECK_PAUSE_MS 1000

static void runner_set(struct tenancy *tenancy, struct worker *worker, uint32_t memory_mib)
{
    if (tenancy->runner != NULL) {
        tenancy->runner->running_sandboxes--;
        tenancy->runner->running_memory_mib -= tenancy->record->memory_mib;
    }
    tenancy->runner = worker;
    if (worker != NULL) {
        tenancy->record->memory_mib = memory_mib;
        worker->running_sandboxes++;
        worker->running_memory_mib += memory_mib;
    }
}

void upkeep_count_running(struct tenancy *tenancy, struct worker *worker, uint32_t memory_mib)
{
    bool is_running = worker != NULL;

    runner_set(tenancy, worker, memory_mib);
    if (TAKE(tenancy->record->is_running, is_running) != is_running &&
        tenancy->broker->cluster != NULL)
        tenancy_save(tenancy, NULL, NULL);
}

void upkeep_surrender(struct tenancy *tenancy)
{
    struct job *next;

    for (struct job *job = TAILQ_FIRST(&tenancy->broker->registry.all);
         job != NULL && tenancy->job_count > 0; job = next) {
        next = TAILQ_NEXT(job, registry_link);
        if (job->phase != PHASE_ADMITTING && text_equal(job->ticket->sandbox_id, tenancy->id))
            custody_surrender(job);
    }

    /* If its worker is still here, it takes the sandbox back by registering again. */
    struct worker *worker = pool_find_shelf(tenancy->broker->pool, tenancy->record);
    if (worker != NULL)
        pool_unsettle(worker);
    runner_set(tenancy, NULL, 0);
    tenancy_unload(tenancy);
}

void upkeep_receive(struct broker *broker, const char *id, Bytes record)
{
    struct tenancy *earlier = tenancy_find_id(broker, id);

    /* It has been away and back before we heard that it had gone. */
    if (earlier != NULL) {
        upkeep_surrender(earlier);
        cluster_doubt(broker->cluster);
    }
    if (tenancy_load(broker, id, record) == NULL)
        log_line("The record of the sandbox %s is damaged.", id);
}

static void order_send(const struct tenancy *tenancy)
{
    struct worker *worker = pool_find_shelf(tenancy->broker->pool, tenancy->record);

    if (worker == NULL)
        return;

    struct arena *arena = arena_new();
    PbOrder *order = pb_order_new(arena);
    order->action_case =
        tenancy->record->is_released ? PB_ORDER_ACTION_REMOVE : PB_ORDER_ACTION_STOP;
    order->stop = arena_string(arena, tenancy->id);
    worker_post(worker, order, arena);
}

void upkeep_stop(struct tenancy *tenancy)
{
    struct job *job;

    for (job = TAILQ_FIRST(&tenancy->broker->registry.all); job != NULL && tenancy->job_count > 0;
         job = TAILQ_NEXT(job, registry_link))
        if (text_equal(job->ticket->sandbox_id, tenancy->id))
            lifecycle_stop(job, NULL);
    upkeep_count_running(tenancy, NULL, 0);
    order_send(tenancy);
    contents_remove_all(tenancy);
}

void upkeep_release(struct tenancy *tenancy)
{
    tenancy_retire(tenancy);
    takeover_try(tenancy);
    upkeep_stop(tenancy);
    uploads_remove(tenancy->broker, tenancy->owner, tenancy->record->key);
}

void upkeep_recheck_later(struct tenancy *tenancy)
{
    struct tenancies *tenancies = tenancy->broker->tenancies;

    tenancy->awaits_recheck = true;
    if (!evtimer_pending(tenancies->recheck, NULL))
        timer_start(tenancies->recheck, RECHECK_PAUSE_MS);
}

static void on_recheck_due(int fd, short what, void *context)
{
    const struct broker *broker = context;
    struct tenancy *tenancy;

    TAILQ_FOREACH (tenancy, &broker->tenancies->all, link)
        if (tenancy->awaits_recheck)
            recheck_sandbox(tenancy);
}

void upkeep_worker_arrived(struct broker *broker, struct worker *worker, const PbShelf *shelf)
{
    struct words running = {shelf->running_ids, shelf->n_running_ids};
    bool has_jobs = false;
    struct tenancy *tenancy;
    struct job *job;

    TAILQ_FOREACH (tenancy, &broker->tenancies->all, link) {
        if (tenancy->job_count > 0 || tenancy->record->is_released)
            takeover_try(tenancy);
        if (!worker_has_shelf(worker, tenancy->record))
            continue;

        has_jobs |= tenancy->job_count > 0;

        bool is_running = words_have(&running, tenancy->id);
        /* After a restart we know only what the worker says, and its right is checked again. */
        if (is_running && tenancy->use_arena == NULL && !tenancy->record->is_released) {
            upkeep_count_running(tenancy, worker, tenancy->record->memory_mib);
            recheck_sandbox(tenancy);
        } else if (tenancy->record->is_released || (is_running && tenancy->runner == NULL)) {
            order_send(tenancy);
        } else if (!is_running && tenancy->job_count == 0) {
            upkeep_count_running(tenancy, NULL, 0);
        }
    }
    if (!has_jobs)
        return;
    TAILQ_FOREACH (job, &broker->registry.all, registry_link)
        if (job->phase == PHASE_HELD && !text_is_empty(job->ticket->sandbox_id))
            lifecycle_reconsider(job);
}

void upkeep_worker_left(struct broker *broker, const struct worker *worker)
{
    struct tenancy *tenancy;

    TAILQ_FOREACH (tenancy, &broker->tenancies->all, link)
        if (tenancy->runner == worker)
            upkeep_count_running(tenancy, NULL, 0);
}

/* A worker that missed an order to remove registers again within its lease, and is told again. */
static bool release_is_settled(const struct tenancy *tenancy, uint64_t age_ms)
{
    const struct bounds *bounds = &tenancy->broker->authority.policy->bounds;
    const struct worker *worker = pool_find_shelf(tenancy->broker->pool, tenancy->record);

    if (worker == NULL)
        return age_ms > 2 * bounds->lease_ms + bounds->keep_for_ms;
    return MIN(age_ms, (uint64_t)(clock_steady_ms() - worker->registered_ms)) >
           2 * bounds->lease_ms;
}

static void tenancy_sweep(struct tenancy *tenancy)
{
    const struct bounds *bounds = &tenancy->broker->authority.policy->bounds;
    uint64_t unused_ms = (uint64_t)MAX(clock_calendar_ms() - (int64_t)tenancy->record->used_ms, 0);

    if (tenancy->job_count > 0)
        return;
    if (tenancy->record->is_released) {
        if (release_is_settled(tenancy, unused_ms))
            tenancy_forget(tenancy);
    } else if (unused_ms > bounds->keep_for_ms) {
        upkeep_release(tenancy);
        tenancy_save(tenancy, NULL, NULL);
    } else if (unused_ms > bounds->idle_timeout_ms && tenancy->runner != NULL) {
        upkeep_stop(tenancy);
    }
}

void upkeep_flush(struct broker *broker)
{
    struct tenancy *tenancy;

    TAILQ_FOREACH (tenancy, &broker->tenancies->all, link)
        if (tenancy->is_dirty)
            tenancy_save(tenancy, NULL, NULL);
}

static void on_sweep(int fd, short what, void *context)
{
    struct broker *broker = context;
    const struct bounds *bounds = &broker->authority.policy->bounds;
    struct tenancy *next;

    for (struct tenancy *tenancy = TAILQ_FIRST(&broker->tenancies->all); tenancy != NULL;
         tenancy = next) {
        next = TAILQ_NEXT(tenancy, link);
        tenancy_sweep(tenancy);
    }
    upkeep_flush(broker);
    timer_start(
        broker->tenancies->sweep,
        (int64_t)MIN(MIN(bounds->idle_timeout_ms, bounds->keep_for_ms) / 2, SWEEP_INTERVAL_MS));
}

void upkeep_start(struct broker *broker)
{
    broker->tenancies->recheck = timer_new(broker->loop, on_recheck_due, broker);
    broker->tenancies->sweep = timer_new(broker->loop, on_sweep, broker);
    timer_start(broker->tenancies->sweep, 0);
}
