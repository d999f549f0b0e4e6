#include "broker/job/registry.h"

void registry_init(struct registry *registry, struct core *core)
{
    *registry = (struct registry){core, accounts_new(core->loop)};
    TAILQ_INIT(&registry->all);
}

void registry_done(struct registry *registry)
{
    while (!TAILQ_EMPTY(&registry->all))
        registry_remove(TAILQ_FIRST(&registry->all));
    accounts_free(registry->accounts);
}

static void job_uncount(struct job *job)
{
    job->account->queued -= job->is_waiting;
    job->account->running -= TAKE(job->is_running, false);
    job->registry->waiting_jobs -= TAKE(job->is_waiting, false);
    job->registry->waiting_bytes -= TAKE(job->waiting_bytes, 0);
}

void registry_recount(struct job *job)
{
    const PbJobMetadata *metadata = job->metadata;

    /* A write can be reported after its job has left the registry. */
    if (job->registry == NULL)
        return;

    job_uncount(job);
    job->is_running = job->worker != NULL && job_takes_slot(job) && job->phase < PHASE_FINISHING;
    job->is_waiting = job->worker == NULL && job->phase < PHASE_FINISHING;
    if (job->is_waiting)
        job->waiting_bytes =
            metadata->payload_bytes + metadata->upload_bytes + job->sizes[STREAM_STDIN];
    job->account->queued += job->is_waiting;
    job->account->running += job->is_running;
    job->registry->waiting_jobs += job->is_waiting;
    job->registry->waiting_bytes += job->waiting_bytes;
}

void registry_add(struct registry *registry, struct job *job)
{
    job->registry = registry;
    job->account = account_open(registry->accounts, job->owner);
    account_note_roles(job->account, registry->core->authority.policy, job->metadata->principal);
    index_add(&registry->by_id, job->id, job_retain(job));
    TAILQ_INSERT_TAIL(&registry->all, job, registry_link);
    registry_recount(job);
}

void registry_remove(struct job *job)
{
    job_uncount(job);
    account_close(TAKE_POINTER(job->account));
    index_remove(&job->registry->by_id, job->id);
    TAILQ_REMOVE(&job->registry->all, job, registry_link);
    job->registry = NULL;
    job_release(job);
}

struct job *registry_find(const struct registry *registry, const char *id)
{
    return index_find(&registry->by_id, id);
}

uint32_t registry_running_jobs(const struct registry *registry)
{
    return (uint32_t)(registry->by_id.count - registry->waiting_jobs);
}

int registry_budget_check(const struct registry *registry, uint64_t jobs, uint64_t bytes,
                          struct error *error)
{
    const struct bounds *bounds = core_bounds(registry->core);

    if (bytes > bounds->waiting_bytes)
        return error_set(error, ERROR_TOO_LARGE, "job", "bounds.waiting_size",
                         "Send less with it, or have that setting raised");
    if (!core_has_disk_room(registry->core, bounds->reserve_bytes))
        return error_set(error, ERROR_DISK_LOW, "bounds.reserve");
    if (jobs > 0 && registry->waiting_jobs + jobs > bounds->waiting_jobs)
        return error_set(error, ERROR_OVERLOADED, "waiting_jobs");
    if (bytes > 0 && registry->waiting_bytes + bytes > bounds->waiting_bytes)
        return error_set(error, ERROR_OVERLOADED, "waiting_size");
    return 0;
}
