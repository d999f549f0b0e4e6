/* Jobs and sandboxes entering and leaving this broker's keeping. */
#include "base/text.h"
#include "broker/cluster/parts.h"
#include "broker/held/takeover.h"
#include "broker/held/tenancy.h"
#include "broker/held/upkeep.h"
#include "broker/jobs/lifecycle.h"
#include "broker/jobs/registry.h"
#include "broker/jobs/review.h"
#include "broker/jobs/tether.h"
#include "broker/pool/pool.h"
#include "broker/store/engine.h"

struct taking {
    struct call *call;
    void (*next)(struct call *call);
    struct worker_claim claim;
    bool is_stale;
    struct arrivals arrivals;
};

struct repeat {
    struct arena *arena;
    struct cluster *cluster;
    struct words ids;
};

void custody_outdate(struct cluster *cluster, const char *worker_id)
{
    struct call *next;

    for (struct call *call = TAILQ_FIRST(&cluster->registrations); call != NULL; call = next) {
        next = TAILQ_NEXT(call, parked_link);
        if (text_equal(((const PbRegisterRequest *)call->request)->worker_id, worker_id))
            call_fail(call, ERROR_WORKER_UNKNOWN, worker_id);
    }
}

void custody_surrender(struct job *job)
{
    AUTO(job_release) struct job *kept = job_retain(job);

    custody_outdate(kept->broker->cluster, kept->worker_id);
    lifecycle_withdraw(kept);
    mirror_retain(kept);
    /* Whether its caller comes back in time is now for its keeper to say. */
    loop_forget(&kept->tether_timer);
    job_wake(kept);
}

/* It has no grant here until this broker's gate has decided on it. */
void custody_assume(struct job *job)
{
    job->grant = job->leased_grant = NULL;
    job->imposed_result = job->result = NULL;
    job->has_lost_output = false;
    job->phase = PHASE_ADMITTING;
    tether_inherit(job);
    registry_add(job);
    if (text_is_empty(job->worker_id)) {
        lifecycle_admitted(job, bytes_of(NULL, 0));
    } else {
        lifecycle_reattach(job);
        pool_unsettle(job->worker);
    }
    tether_await(job);
    review_job(job);
}

void custody_review(struct cluster *cluster)
{
    const struct job *job;

    if (TAILQ_EMPTY(&cluster->registrations))
        return;
    TAILQ_FOREACH (job, &cluster->mirrors, registry_link)
        if (job->mirror.is_arriving && (job->phase == PHASE_RUNNING || !job_takes_slot(job)))
            return;
    calls_wake(&cluster->registrations);
}

void custody_receive(struct cluster *cluster, const struct arrivals *arrivals)
{
    struct broker *broker = cluster->broker;

    for (size_t i = 0; i < arrivals->sandbox_count; i++)
        upkeep_receive(broker, arrivals->sandboxes[i].id, arrivals->sandboxes[i].record);
    for (const struct job_row *row = arrivals->jobs; row < arrivals->jobs + arrivals->job_count;
         row++) {
        struct job *job = registry_find(broker, row->id);

        if (job != NULL && job->term == row->term)
            continue;
        /* It has been away and back before we heard that it had gone. */
        if (job != NULL)
            custody_surrender(job);
        custody_outdate(cluster, text_or_empty(row->worker_id));
        mirror_update(cluster, row, true);
    }
    custody_review(cluster);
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
    beat_hasten(repeat->cluster);
    arena_free(repeat->arena);
}

static void missing_request(struct cluster *cluster, const struct holdings *holdings)
{
    struct arena *arena = arena_new();
    struct repeat *repeat = arena_take(arena, sizeof(*repeat));

    *repeat = (struct repeat){arena, cluster};
    for (size_t i = 0; i < holdings->sandbox_ids.count; i++)
        if (tenancy_find_id(cluster->broker, holdings->sandbox_ids.items[i]) == NULL)
            words_add(&repeat->ids, arena, "%s", holdings->sandbox_ids.items[i]);
    for (size_t i = 0; i < holdings->job_ids.count; i++)
        if (registry_find(cluster->broker, holdings->job_ids.items[i]) == NULL)
            words_add(&repeat->ids, arena, "%s", holdings->job_ids.items[i]);
    if (repeat->ids.count > 0)
        store_submit(cluster->broker->store, &(struct errand){repeat_work, on_repeated, repeat});
    else
        arena_free(arena);
}

/* Errands are reported in order, so only what is still being written can be ours and unlisted. */
static void strays_release(struct broker *broker, const struct index *listed)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct job **strays = NULL;
    size_t count = 0;
    struct tenancy *next;
    struct job *job;

    TAILQ_FOREACH (job, &broker->registry.all, registry_link)
        if (job->phase != PHASE_ADMITTING && index_find(listed, job->id) == NULL)
            ARENA_APPEND(arena, strays, count, job_retain(job));
    for (size_t i = 0; i < count; i++) {
        if (registry_find(broker, strays[i]->id) != NULL)
            custody_surrender(strays[i]);
        job_release(strays[i]);
    }
    for (struct tenancy *tenancy = TAILQ_FIRST(&broker->tenancies->all); tenancy != NULL;
         tenancy = next) {
        next = TAILQ_NEXT(tenancy, link);
        if (tenancy->is_stored && index_find(listed, tenancy->id) == NULL)
            upkeep_surrender(tenancy);
    }
}

void custody_compare(struct cluster *cluster, const struct holdings *holdings)
{
    struct index listed = {0};

    for (size_t i = 0; i < holdings->job_ids.count; i++)
        index_add(&listed, holdings->job_ids.items[i], cluster);
    for (size_t i = 0; i < holdings->sandbox_ids.count; i++)
        index_add(&listed, holdings->sandbox_ids.items[i], cluster);
    strays_release(cluster->broker, &listed);
    index_clear(&listed, NULL);
    missing_request(cluster, holdings);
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
        custody_receive(cluster, &taking->arrivals);
        call_park(call, &cluster->registrations, taking->next, CALL_WAIT_FOR_EVER);
        custody_review(cluster);
        cluster_announce(cluster);
    }
}

void custody_take_worker(struct call *call, void (*next)(struct call *call))
{
    const PbRegisterRequest *request = call->request;
    struct taking *taking = arena_take(call->arena, sizeof(*taking));
    struct words shelves = takeover_list_shelves(call, call->arena);

    *taking = (struct taking){
        call, next, {request->worker_id, call->principal->token_id, request->epoch}};
    if (request->shelf != NULL)
        words_add(&shelves, call->arena, "%s", pool_shelf_of(call));
    for (size_t i = 0; i < shelves.count; i++)
        words_add(&taking->claim.shelves, call->arena, "%s",
                  shelf_name(pool_environment_of(call), shelves.items[i], call->arena));
    store_submit(call->broker->store, &(struct errand){taking_work, on_taken, taking});
}
