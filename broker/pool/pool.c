#include "broker/pool/pool.h"

#include <sys/param.h>

#include "authz/policy/languages.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "broker/job/queue.h"
#include "broker/pool/orders.h"
#include "proto/options/daemon_options.h"

#define WORKERS_MAX 8192
/* A worker can have more jobs than slots. No single owner may use the last quarter of that extra
 * room. */
#define OWNERS_RESERVE_PART 4

/* A worker that must fetch a sandbox's image counts as running this many more sandboxes. */
#define FETCH_COST 8

void pool_init(struct pool *pool, struct core *core)
{
    *pool = (struct pool){core};
    TAILQ_INIT(&pool->workers);
    TAILQ_INIT(&pool->registrations);
}

static void worker_group_free(struct worker_group *group)
{
    while (group->capability_queues != NULL) {
        AUTO_FREE struct capability_queue *capability_queue = group->capability_queues;

        group->capability_queues = capability_queue->next;
        queue_free(capability_queue->queue);
    }
    queue_free(group->queue);
    free(group);
}

static void worker_release(void *worker)
{
    worker_free(worker);
}

void pool_done(struct pool *pool)
{
    index_clear(&pool->by_id, worker_release);
    while (pool->groups != NULL)
        worker_group_free(TAKE(pool->groups, pool->groups->next));
    peers_clear(&pool->peers);
}

struct worker_group *pool_group(struct pool *pool, const char *environment)
{
    struct worker_group *group = pool->groups;

    while (group != NULL && !text_equal(group->environment, environment))
        group = group->next;
    if (group != NULL)
        return group;

    group = memory_new(sizeof(*group));
    group->next = pool->groups;
    group->pool = pool;
    group->queue = queue_new();
    text_copy(group->environment, sizeof(group->environment), environment);
    TAILQ_INIT(&group->with_free_slots);
    pool->groups = group;
    return group;
}

static void worker_relist(struct worker *worker)
{
    struct worker_group *group = worker->group;

    if (worker->is_listed_free && group->first_without_idle_slot == worker)
        group->first_without_idle_slot = TAILQ_NEXT(worker, free_link);
    if (worker->is_listed_free)
        TAILQ_REMOVE(&group->with_free_slots, worker, free_link);
    worker->is_listed_free =
        worker->connection != 0 && worker->job_count - worker->yielded_jobs < worker->slots;
    if (!worker->is_listed_free)
        return;

    if (worker_has_idle_slot(worker) && group->first_without_idle_slot != NULL)
        TAILQ_INSERT_BEFORE(group->first_without_idle_slot, worker, free_link);
    else
        TAILQ_INSERT_TAIL(&group->with_free_slots, worker, free_link);
    if (!worker_has_idle_slot(worker) && group->first_without_idle_slot == NULL)
        group->first_without_idle_slot = worker;
}

static void owner_share_set(struct worker *worker, uint32_t share)
{
    worker->pool->owner_jobs_max -= TAKE(worker->owner_share, share);
    worker->pool->owner_jobs_max += share;
}

static struct worker *worker_obtain(struct pool *pool, const char *id)
{
    struct worker *worker = pool_find(pool, id);

    if (worker != NULL)
        return worker;
    worker = worker_new(pool, id);
    index_add(&pool->by_id, worker->id, worker);
    TAILQ_INSERT_TAIL(&pool->workers, worker, link);
    return worker;
}

struct worker *pool_find(const struct pool *pool, const char *worker_id)
{
    return index_find(&pool->by_id, worker_id);
}

void pool_remove(struct worker *worker)
{
    worker->connection = 0;
    worker_relist(worker);
    owner_share_set(worker, 0);
    index_remove(&worker->pool->by_id, worker->id);
    TAILQ_REMOVE(&worker->pool->workers, worker, link);
}

void pool_describe(const struct pool *pool, struct arena *arena, PbWorkerStatus ***statuses,
                   size_t *count)
{
    const struct worker *worker;

    TAILQ_FOREACH (worker, &pool->workers, link)
        if (worker->group != NULL)
            ARENA_APPEND(arena, *statuses, *count, worker_describe(worker, arena));
}

void pool_disconnect(struct worker *worker)
{
    worker->connection = 0;
    worker_relist(worker);
    wait_queue_wake(&worker->pollers);
}

void pool_drain(struct worker *worker)
{
    worker->is_told_to_drain = true;
    worker->slots = 0;
    worker_relist(worker);
    order_drain(worker);
}

static void worker_update(struct worker *worker, const PbRegisterRequest *request,
                          const struct worker_identity *identity)
{
    text_copy(worker->token_id, sizeof(worker->token_id), identity->token_id);
    text_copy_printable(worker->name, sizeof(worker->name), request->name);
    text_copy_printable(worker->version, sizeof(worker->version), request->version);
    worker_images_set(&worker->images, request);
    worker->has_gvisor = request->has_gvisor;
    worker->is_embedded = identity->is_embedded;
    worker->connection = identity->connection;
    worker->registered_ms = clock_steady_ms();
    worker->slots = request->slots;
    worker->epoch = request->epoch;
    worker->sequence = 0;
    if (request->shelf == NULL)
        return;

    text_copy(worker->sandbox_store_id, sizeof(worker->sandbox_store_id),
              identity->sandbox_store_id);
    worker->sandboxes_max = request->shelf->count_max;
    worker->memory_max_mib = request->shelf->memory_max_mib;
    arena_free(TAKE(worker->vacant_arena, arena_new()));
    worker->vacant_sandbox_stores =
        string_list_copy(&identity->vacant_sandbox_stores, worker->vacant_arena);
}

struct worker *pool_register(struct pool *pool, const PbRegisterRequest *request,
                             const struct worker_identity *identity)
{
    uint32_t places = MIN(MAX(request->max_jobs, request->slots), WORKER_JOBS_MAX);

    if (pool->by_id.count >= WORKERS_MAX && pool_find(pool, request->worker_id) == NULL)
        return NULL;

    struct worker *worker = worker_obtain(pool, request->worker_id);
    if (worker->group == NULL)
        worker->group = pool_group(pool, identity->environment);
    worker_update(worker, request, identity);
    owner_share_set(worker, places - (places - request->slots) / OWNERS_RESERVE_PART);
    worker_clear_outbox(worker);
    worker_relist(worker);
    if (worker->is_told_to_drain)
        pool_drain(worker);
    return worker;
}

struct worker *pool_free_worker(const struct worker_group *group)
{
    if (group->pool->is_paused || group->pool->core->is_closing)
        return NULL;
    return TAILQ_FIRST(&group->with_free_slots);
}

static bool worker_takes_orders(const struct worker *worker)
{
    return worker_is_ready(worker) && !worker->pool->core->is_closing;
}

struct worker *pool_find_sandbox_store(const struct pool *pool, const PbSandboxRecord *sandbox)
{
    struct worker *worker;

    TAILQ_FOREACH (worker, &pool->workers, link)
        if (worker_takes_orders(worker) && worker_has_sandbox_store(worker, sandbox))
            return worker;
    return NULL;
}

static bool worker_serves(const struct worker *worker, const char *environment, const char *image)
{
    return worker_takes_orders(worker) && text_equal(worker->group->environment, environment) &&
           (text_is_empty(image) || images_have(&worker->images.references, image));
}

bool pool_lacks_gvisor(const struct pool *pool, const char *environment)
{
    const struct worker *worker;

    TAILQ_FOREACH (worker, &pool->workers, link)
        if (worker_serves(worker, environment, "") && worker->has_gvisor)
            return false;
    return pool_has_image(pool, environment, "");
}

bool pool_has_image(const struct pool *pool, const char *environment, const char *image)
{
    const struct worker *worker;

    TAILQ_FOREACH (worker, &pool->workers, link)
        if (worker_serves(worker, environment, image))
            return true;
    return false;
}

static uint32_t sandbox_cost(const struct worker *worker, const char *cache_key)
{
    return worker->running_sandboxes +
           (worker_images_cache(&worker->images, cache_key) ? 0 : FETCH_COST);
}

struct worker *pool_choose_sandbox_store(const struct pool *pool, const char *environment,
                                         struct image_need need, uint32_t memory_mib)
{
    const char *demanded =
        pool_has_image(pool, environment, need.host_image) ? need.host_image : "";
    struct worker *best = NULL;
    struct worker *worker;

    TAILQ_FOREACH (worker, &pool->workers, link)
        if (worker_serves(worker, environment, demanded) && worker_has_room(worker, memory_mib) &&
            (worker->has_gvisor || !need.needs_gvisor) &&
            (best == NULL ||
             sandbox_cost(worker, need.cache_key) < sandbox_cost(best, need.cache_key)))
            best = worker;
    return best;
}

static void worker_take(struct worker *worker, struct job *job)
{
    job->worker = worker;
    TAILQ_INSERT_TAIL(&worker->jobs, job, pool_link);
    worker->job_count += job_takes_slot(job);
    worker_relist(worker);
}

void pool_reserve(struct worker *worker, struct job *job)
{
    memcpy(job->worker_id, worker->id, sizeof(job->worker_id));
    job->worker_is_embedded = worker->is_embedded;
    worker_take(worker, job);
}

void pool_adopt(struct pool *pool, struct job *job)
{
    worker_take(worker_obtain(pool, job->worker_id), job);
}

void pool_yield(struct job *job)
{
    if (!job_takes_slot(job) || TAKE(job->has_yielded, true))
        return;
    job->worker->yielded_jobs++;
    worker_relist(job->worker);
}

void pool_release(struct job *job)
{
    struct worker *worker = TAKE_POINTER(job->worker);

    if (worker == NULL)
        return;
    TAILQ_REMOVE(&worker->jobs, job, pool_link);
    worker->job_count -= job_takes_slot(job);
    worker->yielded_jobs -= TAKE(job->has_yielded, false);
    worker_relist(worker);
}
