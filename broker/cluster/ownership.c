/* Jobs and sandboxes entering and leaving this broker's keeping. */
#include "base/text.h"
#include "broker/cluster/parts.h"
#include "broker/held/sandbox_lifecycle.h"
#include "broker/held/sandbox_record.h"
#include "broker/held/takeover.h"
#include "broker/jobs/attachment.h"
#include "broker/jobs/lifecycle.h"
#include "broker/jobs/reauthorization.h"
#include "broker/jobs/registry.h"
#include "broker/pool/pool.h"
#include "broker/store/engine.h"

struct taking {
    struct call *call;
    void (*next)(struct call *call);
    struct worker_registration claim;
    bool is_stale;
    struct arrivals arrivals;
};

struct repeat {
    struct arena *arena;
    struct cluster *cluster;
    struct string_list ids;
};

void ownership_outdate(struct cluster *cluster, const char *worker_id)
{
    struct call *next;

    for (struct call *call = TAILQ_FIRST(&cluster->registrations); call != NULL; call = next) {
        next = TAILQ_NEXT(call, parked_link);
        if (text_equal(((const PbRegisterRequest *)call->request)->worker_id, worker_id))
            call_fail(call, ERROR_WORKER_UNKNOWN, worker_id);
    }
}

void ownership_give_up(struct job *job)
{
    AUTO(job_release) struct job *kept = job_retain(job);

    ownership_outdate(kept->broker->cluster, kept->worker_id);
    lifecycle_withdraw(kept);
    remote_job_retain(kept);
    /* Whether its caller comes back in time is now for its owner broker to say. */
    loop_forget(&kept->attachment_timer);
    job_wake(kept);
}

/* It has no grant here until this broker's gate has decided on it. */
void ownership_assume(struct job *job)
{
    job->grant = job->leased_grant = NULL;
    job->imposed_result = job->result = NULL;
    job->has_lost_output = false;
    job->phase = PHASE_ADMITTING;
    attachment_inherit(job);
    registry_add(job);
    if (text_is_empty(job->worker_id)) {
        lifecycle_admitted(job, bytes_of(NULL, 0));
    } else {
        lifecycle_reattach(job);
        pool_unsettle(job->worker);
    }
    attachment_await(job);
    reauthorize_job(job);
}

void ownership_recheck(struct cluster *cluster)
{
    const struct job *job;

    if (TAILQ_EMPTY(&cluster->registrations))
        return;
    TAILQ_FOREACH (job, &cluster->remotes, registry_link)
        if (job->remote.is_arriving && (job->phase == PHASE_RUNNING || !job_takes_slot(job)))
            return;
    calls_wake(&cluster->registrations);
}

void ownership_receive(struct cluster *cluster, const struct arrivals *arrivals)
{
    struct broker *broker = cluster->broker;

    for (size_t i = 0; i < arrivals->sandbox_count; i++)
        sandbox_lifecycle_receive(broker, arrivals->sandboxes[i].id, arrivals->sandboxes[i].record);
    for (const struct job_row *row = arrivals->jobs; row < arrivals->jobs + arrivals->job_count;
         row++) {
        struct job *job = registry_find(broker, row->id);

        if (job != NULL && job->term == row->term)
            continue;
        /* It has been away and back before we heard that it had gone. */
        if (job != NULL)
            ownership_give_up(job);
        ownership_outdate(cluster, text_or_empty(row->worker_id));
        remote_job_update(cluster, row, true);
    }
    ownership_recheck(cluster);
}

static int repeat_work(struct database *database, void *context)
{
    const struct repeat *repeat = context;

    return database_arrivals_repeat(database, repeat->cluster->id, &repeat->ids);
}

static void on_repeated(void *context, int status)
{
    struct repeat *repeat = context;

    if (status < 0)
        cluster_doubt(repeat->cluster);
    heartbeat_hasten(repeat->cluster);
    arena_free(repeat->arena);
}

static void missing_request(struct cluster *cluster, const struct owned_rows *owned)
{
    struct arena *arena = arena_new();
    struct repeat *repeat = arena_take(arena, sizeof(*repeat));

    *repeat = (struct repeat){arena, cluster};
    for (size_t i = 0; i < owned->sandbox_ids.count; i++)
        if (sandbox_record_find_id(cluster->broker, owned->sandbox_ids.items[i]) == NULL)
            string_list_add(&repeat->ids, arena, "%s", owned->sandbox_ids.items[i]);
    for (size_t i = 0; i < owned->job_ids.count; i++)
        if (registry_find(cluster->broker, owned->job_ids.items[i]) == NULL)
            string_list_add(&repeat->ids, arena, "%s", owned->job_ids.items[i]);
    if (repeat->ids.count > 0)
        store_submit(cluster->broker->store,
                     &(struct store_operation){repeat_work, on_repeated, repeat});
    else
        arena_free(arena);
}

/* Store operations are reported in order, so only what is still being written can be ours and
 * unlisted. */
static void strays_release(struct broker *broker, const struct index *listed)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct job **strays = NULL;
    size_t count = 0;
    struct sandbox_record *next;
    struct job *job;

    TAILQ_FOREACH (job, &broker->registry.all, registry_link)
        if (job->phase != PHASE_ADMITTING && index_find(listed, job->id) == NULL)
            ARENA_APPEND(arena, strays, count, job_retain(job));
    for (size_t i = 0; i < count; i++) {
        if (registry_find(broker, strays[i]->id) != NULL)
            ownership_give_up(strays[i]);
        job_release(strays[i]);
    }
    for (struct sandbox_record *held = TAILQ_FIRST(&broker->sandbox_table->all); held != NULL;
         held = next) {
        next = TAILQ_NEXT(held, link);
        if (held->is_stored && index_find(listed, held->id) == NULL)
            sandbox_lifecycle_give_up(held);
    }
}

void ownership_compare(struct cluster *cluster, const struct owned_rows *owned)
{
    struct index listed = {0};

    for (size_t i = 0; i < owned->job_ids.count; i++)
        index_add(&listed, owned->job_ids.items[i], cluster);
    for (size_t i = 0; i < owned->sandbox_ids.count; i++)
        index_add(&listed, owned->sandbox_ids.items[i], cluster);
    strays_release(cluster->broker, &listed);
    index_clear(&listed, NULL);
    missing_request(cluster, owned);
    lifecycle_dispatch(cluster->broker);
}

static int taking_work(struct database *database, void *context)
{
    struct taking *taking = context;
    const char *own_id = taking->call->broker->cluster->id;

    int status = database_worker_take(database, own_id, &taking->claim);
    taking->is_stale = status == -ESTALE;
    if (status < 0)
        return taking->is_stale ? 0 : status;
    return database_arrivals_take(database, own_id, taking->call->arena, &taking->arrivals);
}

static void on_taken(void *context, int status)
{
    struct taking *taking = context;
    struct call *call = taking->call;
    struct cluster *cluster = call->broker->cluster;

    if (status < 0 || call->broker->is_closing) {
        cluster_doubt(cluster);
        call_fail(call, ERROR_STORE_UNAVAILABLE, "store");
    } else if (taking->is_stale) {
        call_fail(call, ERROR_WORKER_UNKNOWN, taking->claim.worker_id);
    } else {
        ownership_receive(cluster, &taking->arrivals);
        call_park(call, &cluster->registrations, taking->next, CALL_WAIT_FOR_EVER);
        ownership_recheck(cluster);
        cluster_announce(cluster);
    }
}

void ownership_take_worker(struct call *call, void (*next)(struct call *call))
{
    const PbRegisterRequest *request = call->request;
    struct taking *taking = arena_take(call->arena, sizeof(*taking));
    struct string_list sandbox_stores = takeover_list_sandbox_stores(call, call->arena);

    *taking = (struct taking){
        call, next, {request->worker_id, call->principal->token_id, request->epoch}};
    if (request->shelf != NULL)
        string_list_add(&sandbox_stores, call->arena, "%s", pool_sandbox_store_of(call));
    for (size_t i = 0; i < sandbox_stores.count; i++)
        string_list_add(
            &taking->claim.sandbox_stores, call->arena, "%s",
            sandbox_store_name(pool_environment_of(call), sandbox_stores.items[i], call->arena));
    store_submit(call->broker->store, &(struct store_operation){taking_work, on_taken, taking});
}
