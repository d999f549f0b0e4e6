#include "broker/held/placement.h"

#include "base/clock.h"
#include "base/text.h"
#include "broker/held/lifecycle.h"
#include "broker/held/moves.h"
#include "broker/held/recheck.h"
#include "broker/held/takeover.h"
#include "proto/model/result.h"

static void on_job_added(void *table, const struct job *job)
{
    struct sandbox *sandbox = sandbox_find_id(table, job->metadata->sandbox_id);

    if (sandbox != NULL)
        sandbox_add_job(sandbox, job->id);
}

static void on_job_removed(void *table, const struct job *job)
{
    struct sandbox *sandbox = sandbox_find_id(table, job->metadata->sandbox_id);

    if (sandbox == NULL)
        return;
    /* The job is not listed if it was admitted while another broker had the sandbox. */
    sandbox_remove_job(sandbox, job->id);
    sandbox->record->used_ms = (uint64_t)clock_calendar_ms();
}

/* Returns the sandbox that the job forks, or else its own. */
static const struct sandbox *source_of(const struct sandbox *sandbox, const struct job *job)
{
    const struct sandbox *source = sandbox_find_id(sandbox->table, job->metadata->source_id);

    return source != NULL ? source : sandbox;
}

/* A restore ends the sandbox's processes, unless it finds no checkpoint. */
static bool job_has_ended_processes(const struct job *job)
{
    struct error error = {0};

    if (job->operation != OPERATION_RESTORE)
        return false;
    if (job->result->error != NULL)
        error_from_message(&error, job->result->error);
    return !error_is(&error, ERROR_CHECKPOINT_NONE) &&
           !error_is(&error, ERROR_CHECKPOINT_NOT_FOUND);
}

static void on_job_ended(void *table, const struct job *job)
{
    struct sandbox *sandbox = sandbox_find_id(table, job->metadata->sandbox_id);

    if (sandbox == NULL || sandbox->record->is_released)
        return;
    if (job_has_ended_processes(job) && sandbox->job_count == 1)
        sandbox_set_running(sandbox, NULL, 0);
    sandbox_renew_pause(table, job);

    bool is_failed_acquire =
        job->operation == OPERATION_ACQUIRE && !text_equal(job->result->verdict, VERDICT_OK);
    if (job->operation == OPERATION_ACQUIRE)
        sandbox_settle_views(sandbox, is_failed_acquire);
    if (sandbox->record->is_made)
        return;

    /* A result has `enforced` only if the worker managed to create the sandbox. One that its only
     * Acquire could not start is empty, and its caller would not know to release it. */
    sandbox->record->is_made =
        job->result->enforced != NULL && !(is_failed_acquire && sandbox->job_count == 1);
    if (source_of(sandbox, job) != sandbox)
        recheck_note_fork(sandbox, source_of(sandbox, job));
    if (!sandbox->record->is_made && (job->operation == OPERATION_FORK || sandbox->job_count == 1))
        sandbox_release(sandbox);
    sandbox_save(sandbox, NULL, NULL);
}

static struct worker *worker_pick(void *table, const struct job *job)
{
    struct sandbox *sandbox = sandbox_find_id(table, job->metadata->sandbox_id);

    if (sandbox == NULL || sandbox->record->is_released ||
        !text_equal(sandbox->record->environment, grant_parameters(job->grant)->environment.name))
        return NULL;
    takeover_try(sandbox);
    return sandbox_home_worker(sandbox);
}

static PbPlacement *start_prepare(void *table, const struct job *job, struct arena *arena)
{
    struct sandbox *sandbox = sandbox_find_id(table, job->metadata->sandbox_id);
    const struct grant_parameters *parameters = grant_parameters(job->grant);
    PbPlacement *placement = pb_placement_new(arena);

    if (sandbox == NULL)
        return NULL;
    placement->was_killed = source_of(sandbox, job)->record->was_killed;
    if (TAKE(sandbox->record->was_killed, false))
        sandbox_save(sandbox, NULL, NULL);
    if (!operation_type_of(job->operation)->works_while_stopped)
        sandbox_start(sandbox, job->worker, parameters->sandbox_limits.memory_mib);
    /* A background job's processes, and a cell's kernel, may be saved before the job ends. */
    if (sandbox->record->keeps_processes &&
        (job->metadata->needs->is_background || job->metadata->needs->is_cell))
        recheck_note_leftovers(table, job);

    placement->sandbox_id = sandbox->id;
    placement->may_create = !sandbox->record->is_made &&
                            (!sandbox->record->is_fork || !text_is_empty(job->metadata->source_id));
    placement->process_generation = sandbox->record->process_generation;
    placement->limits = (PbLimits *)&parameters->sandbox_limits;
    placement->operation = job->metadata->operation;
    placement->source_id = job->metadata->source_id;
    placement->manifest = source_of(sandbox, job)->record->manifest;
    placement->checkpoints_first = parameters->needs_checkpoint;
    placement->checkpoints_kept = (uint32_t)core_bounds(job->core)->checkpoints;
    placement->reserve_bytes = core_bounds(job->core)->reserve_bytes;
    return placement;
}

static void on_worker_lost(void *context, const struct worker *worker)
{
    const struct sandbox_table *table = context;
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &table->all, link)
        if (sandbox->worker == worker)
            sandbox_set_running(sandbox, NULL, 0);
}

struct placement placement_for(struct sandbox_table *table)
{
    return (struct placement){worker_pick,    start_prepare,  on_job_added, on_job_ended,
                              on_job_removed, on_worker_lost, table};
}

static void sandbox_reconcile(struct sandbox *sandbox, struct worker *worker, bool is_running)
{
    /* After a restart, the worker's report is all that we know, so the right is checked again. */
    if (is_running && sandbox->use_arena == NULL && !sandbox->record->is_released) {
        sandbox_set_running(sandbox, worker, sandbox->record->memory_mib);
        recheck_sandbox(sandbox);
    } else if (sandbox->record->is_released || (is_running && sandbox->worker == NULL)) {
        sandbox_order_stop(sandbox);
    } else if (!is_running && sandbox->job_count == 0) {
        sandbox_set_running(sandbox, NULL, 0);
    }
    /* The worker may have missed the order. */
    if (sandbox->record->is_paused && !sandbox->record->is_released)
        sandbox_pause(sandbox, false);
}

void placement_resume_jobs(const struct sandbox_table *table)
{
    struct job *job;

    TAILQ_FOREACH (job, &table->scheduler->registry.all, registry_link)
        if (job->phase == PHASE_BLOCKED && !job_takes_slot(job))
            lifecycle_reconsider(job);
}

void placement_reconcile(struct sandbox_table *table, struct worker *worker, const PbShelf *report)
{
    struct string_list running = {report->running_ids, report->n_running_ids};
    bool has_jobs = false;
    struct sandbox *sandbox;

    TAILQ_FOREACH (sandbox, &table->all, link) {
        if (sandbox->job_count > 0 || sandbox->record->is_released)
            takeover_try(sandbox);
        move_discard_copy(sandbox, worker);
        if (!worker_has_sandbox_store(worker, sandbox->record))
            continue;
        has_jobs |= sandbox->job_count > 0;
        sandbox_reconcile(sandbox, worker, string_list_has(&running, sandbox->id));
    }
    if (has_jobs)
        placement_resume_jobs(table);
}
