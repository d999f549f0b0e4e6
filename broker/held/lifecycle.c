#include "broker/held/lifecycle.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "broker/held/moves.h"
#include "broker/held/takeover.h"
#include "broker/job/contents.h"
#include "broker/pool/orders.h"
#include "broker/scheduler/lifecycle.h"
#include "broker/store/tables/sandboxes.h"

#define SWEEP_INTERVAL_MS 10000

struct removal {
    struct arena *arena;
    struct upload_row row;
};

static int uploads_delete(struct database *database, void *context)
{
    return database_uploads_remove(database, &((const struct removal *)context)->row);
}

static void on_uploads_deleted(void *context, int status)
{
    arena_free(((struct removal *)context)->arena);
}

void sandbox_uploads_remove(struct core *core, const char *owner, const char *key)
{
    struct arena *arena = arena_new();
    struct removal *removal = arena_take(arena, sizeof(*removal));

    *removal = (struct removal){arena, {arena_string(arena, owner), arena_string(arena, key)}};
    store_submit(core->store,
                 &(struct store_operation){uploads_delete, on_uploads_deleted, removal});
}

void sandbox_order_stop(const struct sandbox *sandbox)
{
    struct worker *worker = sandbox_home_worker(sandbox);

    if (worker == NULL)
        return;
    if (sandbox->record->is_released)
        order_named(worker, PB_ORDER_ACTION_REMOVE, sandbox->id);
    else if (sandbox->record->was_killed)
        order_named(worker, PB_ORDER_ACTION_KILL, sandbox->id);
    else
        order_named(worker, PB_ORDER_ACTION_STOP, sandbox->id);
}

static void jobs_stop(const struct sandbox *sandbox, bool spares_background)
{
    struct job *job;

    for (job = TAILQ_FIRST(&sandbox->table->scheduler->registry.all);
         job != NULL && sandbox->job_count > 0; job = TAILQ_NEXT(job, registry_link))
        if (text_equal(job->metadata->sandbox_id, sandbox->id) &&
            !(spares_background && job->metadata->needs->is_background))
            lifecycle_stop(job, NULL);
}

/* Where processes are kept, those of a background job are saved before the job is cancelled. */
void sandbox_stop(struct sandbox *sandbox)
{
    bool keeps_processes = sandbox->record->keeps_processes;

    jobs_stop(sandbox, keeps_processes);
    sandbox_set_running(sandbox, NULL, 0);
    sandbox_order_stop(sandbox);
    if (keeps_processes)
        jobs_stop(sandbox, false);
    contents_remove_all(sandbox->core, sandbox->owner, sandbox->id);
}

void sandbox_kill(struct sandbox *sandbox)
{
    if (sandbox->record->keeps_processes && !TAKE(sandbox->record->was_killed, true))
        sandbox_save(sandbox, NULL, NULL);
    sandbox_stop(sandbox);
}

void sandbox_release(struct sandbox *sandbox)
{
    sandbox_retire(sandbox);
    takeover_try(sandbox);
    sandbox_stop(sandbox);
    sandbox_uploads_remove(sandbox->core, sandbox->owner, sandbox->record->key);
}

void sandbox_pause(struct sandbox *sandbox, bool stops)
{
    sandbox->record->is_paused = true;
    sandbox->record->expires_ms = 0;
    if (stops)
        sandbox_kill(sandbox);
    else if (sandbox->worker != NULL)
        order_named(sandbox->worker, PB_ORDER_ACTION_PAUSE, sandbox->id);
}

void sandbox_renew_pause(struct sandbox_table *table, const struct job *job)
{
    const struct sandbox *sandbox = sandbox_find_id(table, job->metadata->sandbox_id);

    if (sandbox != NULL && sandbox->record->is_paused && sandbox->worker != NULL)
        order_named(sandbox->worker, PB_ORDER_ACTION_PAUSE, sandbox->id);
}

static void sweep_schedule(struct sandbox_table *table, int64_t due_ms)
{
    table->sweep_due_ms = due_ms;
    timer_start(table->sweep, MAX(due_ms - clock_calendar_ms(), 0));
}

void sandbox_set_expiry(struct sandbox *sandbox, int64_t expires_ms)
{
    sandbox->record->expires_ms = (uint64_t)expires_ms;
    if (expires_ms < sandbox->table->sweep_due_ms)
        sweep_schedule(sandbox->table, expires_ms);
}

void sandbox_set_expiry_action(struct sandbox *sandbox, const char *action)
{
    if (text_equal(action, EXPIRY_PAUSE))
        sandbox->record->at_expiry = EXPIRY_PAUSE;
    else
        sandbox->record->at_expiry = text_equal(action, EXPIRY_STOP) ? EXPIRY_STOP : EXPIRY_RELEASE;
}

/* Returns when the sandbox will expire, or INT64_MAX. */
static int64_t expiry_apply(struct sandbox *sandbox)
{
    const PbSandboxRecord *record = sandbox->record;

    if (record->expires_ms == 0 || record->is_released)
        return INT64_MAX;
    if ((int64_t)record->expires_ms > clock_calendar_ms())
        return (int64_t)record->expires_ms;
    if (text_is_empty(record->at_expiry) || text_equal(record->at_expiry, EXPIRY_RELEASE))
        sandbox_release(sandbox);
    else
        sandbox_pause(sandbox, text_equal(record->at_expiry, EXPIRY_STOP));
    sandbox_save(sandbox, NULL, NULL);
    return INT64_MAX;
}

/* Whether the record of a released sandbox can be dropped. It is kept for two leases, because a
 * worker that missed the order to remove the sandbox registers again in that time, and is told
 * again. */
static bool release_is_settled(const struct sandbox *sandbox, uint64_t age_ms)
{
    const struct bounds *bounds = core_bounds(sandbox->core);
    const struct worker *worker = sandbox_home_worker(sandbox);

    if (worker == NULL)
        return age_ms > 2 * bounds->lease_ms + bounds->keep_for_ms;
    return MIN(age_ms, (uint64_t)(clock_steady_ms() - worker->registered_ms)) >
           2 * bounds->lease_ms;
}

static void sandbox_sweep(struct sandbox *sandbox)
{
    const struct bounds *bounds = core_bounds(sandbox->core);
    uint64_t unused_ms = (uint64_t)MAX(clock_calendar_ms() - (int64_t)sandbox->record->used_ms, 0);

    if (sandbox->job_count > 0)
        return;
    if (sandbox->record->is_released) {
        if (!text_is_empty(sandbox->record->manifest))
            move_retire_manifest(sandbox->core, TAKE(sandbox->record->manifest, ""));
        if (release_is_settled(sandbox, unused_ms))
            sandbox_forget(sandbox);
    } else if (unused_ms > bounds->keep_for_ms && !sandbox->record->is_template) {
        sandbox_release(sandbox);
        sandbox_save(sandbox, NULL, NULL);
    } else if (unused_ms > bounds->idle_timeout_ms && sandbox->worker != NULL) {
        sandbox_stop(sandbox);
    }
}

static void on_sweep(int fd, short what, void *context)
{
    struct sandbox_table *table = context;
    const struct bounds *bounds = core_bounds(table->core);
    uint64_t shortest_ms = MIN(bounds->idle_timeout_ms, bounds->keep_for_ms);
    int64_t due_ms = clock_calendar_ms() + (int64_t)MIN(shortest_ms / 2, SWEEP_INTERVAL_MS);
    struct sandbox *next;

    for (struct sandbox *sandbox = TAILQ_FIRST(&table->all); sandbox != NULL; sandbox = next) {
        int64_t expires_ms = expiry_apply(sandbox);

        due_ms = MIN(due_ms, expires_ms);
        next = TAILQ_NEXT(sandbox, link);
        sandbox_sweep(sandbox);
    }
    sandbox_table_flush(table);
    sweep_schedule(table, due_ms);
}

void sandbox_sweep_start(struct sandbox_table *table)
{
    table->sweep = timer_new(table->core->loop, on_sweep, table);
    timer_start(table->sweep, 0);
}
