/* Takes in the jobs and sandboxes that this broker comes to own, and gives up those that it loses.
 */
#include "base/log.h"
#include "base/text.h"
#include "broker/cluster/private.h"
#include "broker/held/recheck.h"
#include "broker/scheduler/attachment.h"
#include "broker/scheduler/leases.h"

struct takeover {
    void (*next)(struct call *call);
    struct worker_registration registration;
    bool is_stale;
    struct arrivals arrivals;
};

struct repeat {
    struct arena *arena;
    struct cluster *cluster;
    struct string_list ids;
};

void registrations_invalidate(struct cluster *cluster, const char *worker_id)
{
    struct waiter *next;

    for (struct waiter *waiter = TAILQ_FIRST(&cluster->registrations); waiter != NULL;
         waiter = next) {
        struct call *call = call_of_waiter(waiter);

        next = TAILQ_NEXT(waiter, link);
        if (text_equal(((const PbRegisterRequest *)call->request)->worker_id, worker_id))
            call_fail(call, ERROR_WORKER_UNKNOWN, worker_id);
    }
}

void registrations_resume(struct cluster *cluster)
{
    const struct remote_job *remote;

    if (TAILQ_EMPTY(&cluster->registrations))
        return;
    TAILQ_FOREACH (remote, &cluster->remote_jobs, link)
        if (remote->is_arriving &&
            (remote->job->phase == PHASE_RUNNING || !job_takes_slot(remote->job)))
            return;
    wait_queue_wake(&cluster->registrations);
}

void ownership_give_up(struct cluster *cluster, struct job *job)
{
    AUTO(job_release) struct job *kept = job_retain(job);

    registrations_invalidate(cluster, kept->worker_id);
    lifecycle_withdraw(kept);
    remote_job_add(cluster, kept);
    /* The new owner now decides whether the job's caller has come back in time. */
    loop_forget(&kept->attachment_timer);
    job_wake(kept);
}

static void sandbox_give_up(struct cluster *cluster, struct sandbox *sandbox)
{
    struct job *next;

    for (struct job *job = TAILQ_FIRST(&cluster->scheduler->registry.all);
         job != NULL && sandbox->job_count > 0; job = next) {
        next = TAILQ_NEXT(job, registry_link);
        if (job->phase != PHASE_ADMITTING && text_equal(job->metadata->sandbox_id, sandbox->id))
            ownership_give_up(cluster, job);
    }

    /* If its worker is still connected here, it brings the sandbox back by registering again. */
    struct worker *worker = sandbox_home_worker(sandbox);
    if (worker != NULL)
        pool_disconnect(worker);
    sandbox_unload(sandbox);
}

/* The job has no grant here until this broker's gate has decided on it. */
void ownership_assume(struct cluster *cluster, struct job *job)
{
    job->grant = job->leased_grant = NULL;
    job->imposed_result = job->result = NULL;
    job->has_lost_output = false;
    job_set_phase(job, PHASE_ADMITTING);
    attachment_inherit(job);
    lifecycle_add(cluster->scheduler, job);
    lifecycle_resume(job);
    if (job->worker != NULL) {
        lease_renew(job->worker);
        pool_disconnect(job->worker);
    }
    attachment_await(job);
    reauthorize_job(cluster->broker->reauthorization, job);
}

/* What arrives may already be in memory, if it went away and came back before we noticed. */
void ownership_receive(struct cluster *cluster, const struct arrivals *arrivals)
{
    struct sandbox_table *sandboxes = &cluster->broker->sandboxes;

    for (size_t i = 0; i < arrivals->sandbox_count; i++) {
        const struct sandbox_row *row = &arrivals->sandboxes[i];
        struct sandbox *earlier = sandbox_find_id(sandboxes, row->id);

        if (earlier != NULL) {
            sandbox_give_up(cluster, earlier);
            heartbeat_mark_in_doubt(cluster);
        }

        /* The policy may have changed while no broker had the sandbox's saved processes. */
        struct sandbox *sandbox = sandbox_load(sandboxes, row->id, row->record);
        if (sandbox != NULL)
            recheck_sandbox(sandbox);
        else
            log_line("The record of the sandbox %s is damaged.", row->id);
    }
    for (size_t i = 0; i < arrivals->job_count; i++) {
        const struct job_row *row = &arrivals->jobs[i];
        struct job *earlier = registry_find(&cluster->scheduler->registry, row->id);

        if (earlier != NULL && earlier->term == row->term)
            continue;
        if (earlier != NULL)
            ownership_give_up(cluster, earlier);
        registrations_invalidate(cluster, text_or_empty(row->worker_id));
        remote_job_update(cluster, row, true);
    }
    registrations_resume(cluster);
}

static int repeat_work(struct database *database, void *context)
{
    const struct repeat *repeat = context;

    return database_arrivals_repeat(database, repeat->cluster->id, &repeat->ids);
}

static void on_repeated(void *context, int status)
{
    struct repeat *repeat = context;

    repeat->cluster->is_in_doubt |= status < 0;
    heartbeat_schedule_now(repeat->cluster);
    arena_free(repeat->arena);
}

static void missing_request(struct cluster *cluster, const struct owned_rows *owned)
{
    struct arena *arena = arena_new();
    struct repeat *repeat = arena_take(arena, sizeof(*repeat));

    *repeat = (struct repeat){arena, cluster};
    for (size_t i = 0; i < owned->sandbox_ids.count; i++)
        if (sandbox_find_id(&cluster->broker->sandboxes, owned->sandbox_ids.items[i]) == NULL)
            string_list_add(&repeat->ids, arena, "%s", owned->sandbox_ids.items[i]);
    for (size_t i = 0; i < owned->job_ids.count; i++)
        if (registry_find(&cluster->scheduler->registry, owned->job_ids.items[i]) == NULL)
            string_list_add(&repeat->ids, arena, "%s", owned->job_ids.items[i]);
    if (repeat->ids.count > 0)
        store_submit(cluster->core->store,
                     &(struct store_operation){repeat_work, on_repeated, repeat});
    else
        arena_free(arena);
}

/* The store reports operations in order. So anything of ours that it did not list is either still
 * being written for the first time, or has gone to another broker. */
static void unlisted_give_up(struct cluster *cluster, const struct index *listed)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct job **unlisted = NULL;
    size_t count = 0;
    struct sandbox *next;
    struct job *job;

    TAILQ_FOREACH (job, &cluster->scheduler->registry.all, registry_link)
        if (job->phase != PHASE_ADMITTING && index_find(listed, job->id) == NULL)
            ARENA_APPEND(arena, unlisted, count, job_retain(job));
    for (size_t i = 0; i < count; i++) {
        if (unlisted[i]->registry != NULL)
            ownership_give_up(cluster, unlisted[i]);
        job_release(unlisted[i]);
    }
    for (struct sandbox *sandbox = TAILQ_FIRST(&cluster->broker->sandboxes.all); sandbox != NULL;
         sandbox = next) {
        next = TAILQ_NEXT(sandbox, link);
        if (sandbox->is_stored && index_find(listed, sandbox->id) == NULL)
            sandbox_give_up(cluster, sandbox);
    }
}

void ownership_compare(struct cluster *cluster, const struct owned_rows *owned)
{
    struct index listed = {0};

    for (size_t i = 0; i < owned->job_ids.count; i++)
        index_add(&listed, owned->job_ids.items[i], cluster);
    for (size_t i = 0; i < owned->sandbox_ids.count; i++)
        index_add(&listed, owned->sandbox_ids.items[i], cluster);
    unlisted_give_up(cluster, &listed);
    index_clear(&listed, NULL);
    missing_request(cluster, owned);
    lifecycle_dispatch(cluster->scheduler);
}

static int takeover_work(struct database *database, void *context)
{
    const struct call *call = context;
    struct takeover *takeover = call->state;
    const char *own_id = cluster_of(call)->id;

    int status = database_worker_take(database, own_id, &takeover->registration);
    takeover->is_stale = status == -ESTALE;
    if (status < 0)
        return takeover->is_stale ? 0 : status;
    return database_arrivals_take(database, own_id, call->arena, &takeover->arrivals);
}

static void on_taken_over(void *context, int status)
{
    struct call *call = context;
    struct takeover *takeover = call->state;
    struct cluster *cluster = cluster_of(call);

    if (status < 0 || call->core->is_closing) {
        heartbeat_mark_in_doubt(cluster);
        call_fail_store(call);
    } else if (takeover->is_stale) {
        call_fail(call, ERROR_WORKER_UNKNOWN, takeover->registration.worker_id);
    } else {
        ownership_receive(cluster, &takeover->arrivals);
        call_park(call, &cluster->registrations, takeover->next, CALL_WAIT_FOR_EVER);
        registrations_resume(cluster);
        heartbeat_announce(cluster);
    }
}

void ownership_take_over(struct call *call, const struct worker_identity *identity,
                         void (*next)(struct call *call))
{
    const PbRegisterRequest *request = call->request;
    struct takeover *takeover = CALL_SET_STATE(
        call, struct takeover, next, {request->worker_id, identity->token_id, request->epoch});
    struct string_list ids = string_list_copy(&identity->vacant_sandbox_stores, call->arena);

    if (identity->sandbox_store_id != NULL)
        string_list_add(&ids, call->arena, "%s", identity->sandbox_store_id);
    for (size_t i = 0; i < ids.count; i++)
        ids.items[i] = sandbox_store_name(identity->environment, ids.items[i], call->arena);
    takeover->registration.sandbox_stores = ids;
    store_submit(call->core->store, &(struct store_operation){takeover_work, on_taken_over, call});
}
