#include "broker/held/sandbox_lifecycle.h"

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

static void runner_set(struct sandbox_record *held, struct worker *worker, uint32_t memory_mib)
{
    if (held->runner != NULL) {
        held->runner->running_sandboxes--;
        held->runner->running_memory_mib -= held->record->memory_mib;
    }
    held->runner = worker;
    if (worker != NULL) {
        held->record->memory_mib = memory_mib;
        worker->running_sandboxes++;
        worker->running_memory_mib += memory_mib;
    }
}

void sandbox_lifecycle_count_running(struct sandbox_record *held, struct worker *worker,
                                     uint32_t memory_mib)
{
    bool is_running = worker != NULL;

    runner_set(held, worker, memory_mib);
    if (TAKE(held->record->is_running, is_running) != is_running && held->broker->cluster != NULL)
        sandbox_record_save(held, NULL, NULL);
}

void sandbox_lifecycle_give_up(struct sandbox_record *held)
{
    struct job *next;

    for (struct job *job = TAILQ_FIRST(&held->broker->registry.all);
         job != NULL && held->job_count > 0; job = next) {
        next = TAILQ_NEXT(job, registry_link);
        if (job->phase != PHASE_ADMITTING && text_equal(job->metadata->sandbox_id, held->id))
            ownership_give_up(job);
    }

    /* If its worker is still here, it takes the sandbox back by registering again. */
    struct worker *worker = pool_find_sandbox_store(held->broker->pool, held->record);
    if (worker != NULL)
        pool_unsettle(worker);
    runner_set(held, NULL, 0);
    sandbox_record_unload(held);
}

void sandbox_lifecycle_receive(struct broker *broker, const char *id, Bytes record)
{
    struct sandbox_record *earlier = sandbox_record_find_id(broker, id);

    /* It has been away and back before we heard that it had gone. */
    if (earlier != NULL) {
        sandbox_lifecycle_give_up(earlier);
        cluster_doubt(broker->cluster);
    }
    if (sandbox_record_load(broker, id, record) == NULL)
        log_line("The record of the sandbox %s is damaged.", id);
}

static void order_send(const struct sandbox_record *held)
{
    struct worker *worker = pool_find_sandbox_store(held->broker->pool, held->record);

    if (worker == NULL)
        return;

    struct arena *arena = arena_new();
    PbOrder *order = pb_order_new(arena);
    order->action_case = held->record->is_released ? PB_ORDER_ACTION_REMOVE : PB_ORDER_ACTION_STOP;
    order->stop = arena_string(arena, held->id);
    worker_post(worker, order, arena);
}

void sandbox_lifecycle_stop(struct sandbox_record *held)
{
    struct job *job;

    for (job = TAILQ_FIRST(&held->broker->registry.all); job != NULL && held->job_count > 0;
         job = TAILQ_NEXT(job, registry_link))
        if (text_equal(job->metadata->sandbox_id, held->id))
            lifecycle_stop(job, NULL);
    sandbox_lifecycle_count_running(held, NULL, 0);
    order_send(held);
    contents_remove_all(held);
}

void sandbox_lifecycle_release(struct sandbox_record *held)
{
    sandbox_record_retire(held);
    takeover_try(held);
    sandbox_lifecycle_stop(held);
    uploads_remove(held->broker, held->owner, held->record->key);
}

void sandbox_lifecycle_recheck_later(struct sandbox_record *held)
{
    struct sandbox_table *sandbox_table = held->broker->sandbox_table;

    held->awaits_recheck = true;
    if (!evtimer_pending(sandbox_table->recheck, NULL))
        timer_start(sandbox_table->recheck, RECHECK_PAUSE_MS);
}

static void on_recheck_due(int fd, short what, void *context)
{
    const struct broker *broker = context;
    struct sandbox_record *held;

    TAILQ_FOREACH (held, &broker->sandbox_table->all, link)
        if (held->awaits_recheck)
            recheck_sandbox(held);
}

void sandbox_lifecycle_worker_arrived(struct broker *broker, struct worker *worker,
                                      const PbShelf *sandbox_store)
{
    struct string_list running = {sandbox_store->running_ids, sandbox_store->n_running_ids};
    bool has_jobs = false;
    struct sandbox_record *held;
    struct job *job;

    TAILQ_FOREACH (held, &broker->sandbox_table->all, link) {
        if (held->job_count > 0 || held->record->is_released)
            takeover_try(held);
        if (!worker_has_sandbox_store(worker, held->record))
            continue;

        has_jobs |= held->job_count > 0;

        bool is_running = string_list_has(&running, held->id);
        /* After a restart we know only what the worker says, and its right is checked again. */
        if (is_running && held->use_arena == NULL && !held->record->is_released) {
            sandbox_lifecycle_count_running(held, worker, held->record->memory_mib);
            recheck_sandbox(held);
        } else if (held->record->is_released || (is_running && held->runner == NULL)) {
            order_send(held);
        } else if (!is_running && held->job_count == 0) {
            sandbox_lifecycle_count_running(held, NULL, 0);
        }
    }
    if (!has_jobs)
        return;
    TAILQ_FOREACH (job, &broker->registry.all, registry_link)
        if (job->phase == PHASE_HELD && !text_is_empty(job->metadata->sandbox_id))
            lifecycle_reconsider(job);
}

void sandbox_lifecycle_worker_left(struct broker *broker, const struct worker *worker)
{
    struct sandbox_record *held;

    TAILQ_FOREACH (held, &broker->sandbox_table->all, link)
        if (held->runner == worker)
            sandbox_lifecycle_count_running(held, NULL, 0);
}

/* A worker that missed an order to remove registers again within its lease, and is told again. */
static bool release_is_settled(const struct sandbox_record *held, uint64_t age_ms)
{
    const struct bounds *bounds = &held->broker->authority.policy->bounds;
    const struct worker *worker = pool_find_sandbox_store(held->broker->pool, held->record);

    if (worker == NULL)
        return age_ms > 2 * bounds->lease_ms + bounds->keep_for_ms;
    return MIN(age_ms, (uint64_t)(clock_steady_ms() - worker->registered_ms)) >
           2 * bounds->lease_ms;
}

static void sandbox_record_sweep(struct sandbox_record *held)
{
    const struct bounds *bounds = &held->broker->authority.policy->bounds;
    uint64_t unused_ms = (uint64_t)MAX(clock_calendar_ms() - (int64_t)held->record->used_ms, 0);

    if (held->job_count > 0)
        return;
    if (held->record->is_released) {
        if (release_is_settled(held, unused_ms))
            sandbox_record_forget(held);
    } else if (unused_ms > bounds->keep_for_ms) {
        sandbox_lifecycle_release(held);
        sandbox_record_save(held, NULL, NULL);
    } else if (unused_ms > bounds->idle_timeout_ms && held->runner != NULL) {
        sandbox_lifecycle_stop(held);
    }
}

void sandbox_lifecycle_flush(struct broker *broker)
{
    struct sandbox_record *held;

    TAILQ_FOREACH (held, &broker->sandbox_table->all, link)
        if (held->is_dirty)
            sandbox_record_save(held, NULL, NULL);
}

static void on_sweep(int fd, short what, void *context)
{
    struct broker *broker = context;
    const struct bounds *bounds = &broker->authority.policy->bounds;
    struct sandbox_record *next;

    for (struct sandbox_record *held = TAILQ_FIRST(&broker->sandbox_table->all); held != NULL;
         held = next) {
        next = TAILQ_NEXT(held, link);
        sandbox_record_sweep(held);
    }
    sandbox_lifecycle_flush(broker);
    timer_start(
        broker->sandbox_table->sweep,
        (int64_t)MIN(MIN(bounds->idle_timeout_ms, bounds->keep_for_ms) / 2, SWEEP_INTERVAL_MS));
}

void sandbox_lifecycle_start(struct broker *broker)
{
    broker->sandbox_table->recheck = timer_new(broker->loop, on_recheck_due, broker);
    broker->sandbox_table->sweep = timer_new(broker->loop, on_sweep, broker);
    timer_start(broker->sandbox_table->sweep, 0);
}
