#include "broker/jobs/registry.h"

#include "base/text.h"
#include "broker/cluster/cluster.h"
#include "broker/held/placement.h"
#include "broker/jobs/accounts.h"
#include "broker/store/engine.h"

struct lookup {
    struct call *call;
    const char *id;
    void (*next)(struct call *call);
    struct job_row row;
    bool is_found;
};

void registry_add(struct job *job)
{
    struct registry *registry = &job->broker->registry;

    job->account = account_open(job->broker->accounts, job->owner);
    placement_job_came(job);
    index_add(&registry->by_id, job->id, job_retain(job));
    TAILQ_INSERT_TAIL(&registry->all, job, registry_link);
    registry_recount(job);
}

void registry_remove(struct job *job)
{
    struct registry *registry = &job->broker->registry;

    job->phase = PHASE_FINISHED;
    registry_recount(job);
    account_close(TAKE_POINTER(job->account));
    placement_job_went(job);
    index_remove(&registry->by_id, job->id);
    TAILQ_REMOVE(&registry->all, job, registry_link);
    job_release(job);
}

void registry_clear(struct broker *broker)
{
    while (!TAILQ_EMPTY(&broker->registry.all))
        registry_remove(TAILQ_FIRST(&broker->registry.all));
}

struct job *registry_find(const struct broker *broker, const char *id)
{
    return index_find(&broker->registry.by_id, id);
}

void registry_recount(struct job *job)
{
    struct registry *registry = &job->broker->registry;

    /* A late write can find a job that has left. */
    if (job->account == NULL)
        return;

    job->account->queued -= job->is_waiting;
    job->account->running -= job->is_running;
    registry->waiting_jobs -= job->is_waiting;
    registry->waiting_bytes -= job->waiting_bytes;

    job->is_running = job->worker != NULL && job_takes_slot(job) && job->phase < PHASE_FINISHING;
    job->is_waiting = job->worker == NULL && job->phase < PHASE_FINISHING;
    job->waiting_bytes =
        job->is_waiting
            ? job->metadata->payload_bytes + job->metadata->upload_bytes + job->sizes[STREAM_STDIN]
            : 0;
    job->account->queued += job->is_waiting;
    job->account->running += job->is_running;
    registry->waiting_jobs += job->is_waiting;
    registry->waiting_bytes += job->waiting_bytes;
}

int registry_budget_check(const struct broker *broker, uint64_t jobs, uint64_t bytes,
                          struct error *error)
{
    const struct bounds *bounds = &broker->authority.policy->bounds;

    if (bytes > bounds->waiting_bytes)
        return error_set(error, ERROR_TOO_LARGE, "job", "bounds.waiting_size",
                         "Send less with it, or have that setting raised");
    if (!broker->settings.is_private && spool_room(&broker->spool) < bounds->reserve_bytes)
        return error_set(error, ERROR_DISK_LOW, "bounds.reserve");
    if (jobs > 0 && broker->registry.waiting_jobs + jobs > bounds->waiting_jobs)
        return error_set(error, ERROR_OVERLOADED, "waiting_jobs");
    if (bytes > 0 && broker->registry.waiting_bytes + bytes > bounds->waiting_bytes)
        return error_set(error, ERROR_OVERLOADED, "waiting_size");
    return 0;
}

/* Takes the reference to `job`, which may be NULL. */
static void lookup_end(struct call *call, const char *id, struct job *job,
                       void (*next)(struct call *call))
{
    call->job = job;
    if (job != NULL && call_may_see(call, job))
        next(call);
    else
        call_fail(call, ERROR_JOB_NOT_FOUND, id);
}

static int row_load(struct database *database, void *context)
{
    struct lookup *lookup = context;
    int status = database_job_load(database, lookup->id, lookup->call->arena, &lookup->row);

    lookup->is_found = status == 0;
    return status == -ENOENT ? 0 : status;
}

static void on_loaded(void *context, int status)
{
    struct lookup *lookup = context;
    struct call *call = lookup->call;
    struct job *job =
        status == 0 && lookup->is_found ? job_from_row(call->broker, &lookup->row) : NULL;

    if (status < 0 || (lookup->is_found && job == NULL))
        call_fail(call, ERROR_STORE_UNAVAILABLE, "store");
    else
        lookup_end(call, lookup->id, job, lookup->next);
}

void registry_resolve(struct call *call, const char *id, void (*next)(struct call *call))
{
    struct job *job = registry_find(call->broker, id);

    /* Another broker may have told of a job before we hear that it is stored. The store operation
     * that looks for it is reported after the one that stores it. */
    if (job != NULL && (job->phase != PHASE_ADMITTING || call->broker->cluster == NULL)) {
        lookup_end(call, id, job->phase != PHASE_ADMITTING ? job_retain(job) : NULL, next);
        return;
    }
    if (call->broker->cluster != NULL) {
        remote_job_resolve(call, id, next);
        return;
    }
    struct lookup *lookup = arena_take(call->arena, sizeof(*lookup));
    *lookup = (struct lookup){.call = call, .id = id, .next = next};
    store_submit(call->broker->store, &(struct store_operation){row_load, on_loaded, lookup});
}
