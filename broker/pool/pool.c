#include "broker/pool/pool.h"

#include <sys/param.h>

#include "authz/policy/languages.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "broker/cluster/cluster.h"
#include "broker/embedded.h"
#include "broker/held/placement.h"
#include "broker/held/sandbox_lifecycle.h"
#include "broker/held/sandbox_record.h"
#include "broker/held/takeover.h"
#include "broker/jobs/accounts.h"
#include "broker/jobs/lifecycle.h"
#include "broker/jobs/queue.h"
#include "proto/daemon_options.h"

#define WORKERS_MAX 8192
/* Of the places that a worker has beyond its slots, one in this many is kept from any one owner. */
#define OWNERS_RESERVE_PART 4
/* Starts and cancels are bounded by a worker's jobs; this bounds signals. */
#define OUTBOX_MAX 4096
/* By the end of this, a worker that was cut off has ended its jobs. */
#define LEASE_GRACE_MS 1000

struct pool {
    struct broker *broker;
    struct index workers;
    struct worker_group *groups;
    TAILQ_HEAD(, worker) all;
    struct event *pause;
    uint64_t owner_jobs_max; /* The sum of the workers' `owner_share`. */
};

struct worker_group *pool_group(struct pool *pool, const char *environment)
{
    struct worker_group *group = pool->groups;

    while (group != NULL && !text_equal(group->environment, environment))
        group = group->next;
    if (group != NULL)
        return group;

    group = memory_new(sizeof(*group));
    group->next = pool->groups;
    group->queue = queue_new();
    text_copy(group->environment, sizeof(group->environment), environment);
    TAILQ_INIT(&group->with_free_slots);
    pool->groups = group;
    return group;
}

struct worker_group *pool_first_group(const struct pool *pool)
{
    return pool->groups;
}

static void worker_relist(struct worker *worker)
{
    struct worker_group *group = worker->group;

    if (worker->is_listed_free && group->first_crowded == worker)
        group->first_crowded = TAILQ_NEXT(worker, free_link);
    if (worker->is_listed_free)
        TAILQ_REMOVE(&group->with_free_slots, worker, free_link);
    worker->is_listed_free =
        worker->connection != 0 && worker->job_count - worker->yielded_jobs < worker->slots;
    if (!worker->is_listed_free)
        return;

    if (worker_has_idle_slot(worker) && group->first_crowded != NULL)
        TAILQ_INSERT_BEFORE(group->first_crowded, worker, free_link);
    else
        TAILQ_INSERT_TAIL(&group->with_free_slots, worker, free_link);
    if (!worker_has_idle_slot(worker) && group->first_crowded == NULL)
        group->first_crowded = worker;
}

static void owner_share_set(struct worker *worker, uint32_t share)
{
    worker->pool->owner_jobs_max -= TAKE(worker->owner_share, share);
    worker->pool->owner_jobs_max += share;
}

static void worker_free(void *value)
{
    struct worker *worker = value;

    worker_clear_outbox(worker);
    loop_forget(&worker->expiry);
    arena_free(worker->lacks_arena);
    arena_free(worker->images_arena);
    arena_free(worker->warnings_arena);
    arena_free(worker->vacant_arena);
    free(worker);
}

static void worker_lose(struct worker *worker, const char *reason)
{
    struct pool *pool = worker->pool;

    if (worker->job_count > 0)
        log_line("A worker with %u jobs is gone: %s.", worker->job_count, reason);
    log_event("worker.gone", "worker_id", worker->id, "name", worker->name, "reason", reason);
    cluster_announce(pool->broker->cluster);
    worker->connection = 0;
    worker_relist(worker);
    owner_share_set(worker, 0);
    index_remove(&pool->workers, worker->id);
    TAILQ_REMOVE(&pool->all, worker, link);

    while (!TAILQ_EMPTY(&worker->jobs))
        lifecycle_interrupt(TAILQ_FIRST(&worker->jobs), INTERRUPTION_LOST, reason);
    sandbox_lifecycle_worker_left(pool->broker, worker);
    calls_wake(&worker->pollers);
    worker_free(worker);
}

static void on_expiry(int fd, short what, void *context)
{
    worker_lose(context, "its worker fell silent");
}

static struct worker *worker_obtain(struct pool *pool, const char *id)
{
    struct worker *worker = pool_find(pool, id);

    if (worker != NULL)
        return worker;
    worker = memory_new(sizeof(*worker));
    worker->pool = pool;
    worker->expiry = timer_new(pool->broker->loop, on_expiry, worker);
    text_copy(worker->id, sizeof(worker->id), id);
    TAILQ_INIT(&worker->jobs);
    TAILQ_INIT(&worker->outbox);
    TAILQ_INIT(&worker->pollers);
    index_add(&pool->workers, worker->id, worker);
    TAILQ_INSERT_TAIL(&pool->all, worker, link);
    return worker;
}

struct worker *pool_find(const struct pool *pool, const char *worker_id)
{
    return index_find(&pool->workers, worker_id);
}

struct worker *pool_first_worker(const struct pool *pool)
{
    return TAILQ_FIRST(&pool->all);
}

void pool_describe(const struct pool *pool, struct arena *arena, PbWorkerStatus ***statuses,
                   size_t *count)
{
    const struct worker *worker;

    TAILQ_FOREACH (worker, &pool->all, link)
        if (worker->group != NULL)
            ARENA_APPEND(arena, *statuses, *count, worker_describe(worker, arena));
}

void pool_unsettle(struct worker *worker)
{
    worker->connection = 0;
    worker_relist(worker);
    calls_wake(&worker->pollers);
}

void pool_drain(struct worker *worker)
{
    worker->is_told_to_drain = true;
    worker->slots = 0;
    worker_relist(worker);
    worker_order_drain(worker);
}

void pool_renew(struct worker *worker)
{
    if (clock_steady_ms() > worker->lacks_until_ms) {
        arena_free(TAKE_POINTER(worker->lacks_arena));
        worker->lacks = (struct string_list){0};
    }
    timer_start(worker->expiry,
                (int64_t)worker->pool->broker->authority.policy->bounds.lease_ms + LEASE_GRACE_MS);
}

/* A worker's token fixes its environment, never its own word. One without is the broker's
 * user's. */
const char *pool_environment_of(const struct call *call)
{
    const char *own = embedded_environment_of(call->broker->embedded, call->origin.local_pid);
    const char *environment = own != NULL ? own : call->principal->environment;

    return text_is_empty(environment) ? ENVIRONMENT_DEFAULT : environment;
}

const char *pool_sandbox_store_of(const struct call *call)
{
    const PbShelf *sandbox_store = ((const PbRegisterRequest *)call->request)->shelf;

    if (sandbox_store == NULL)
        return NULL;
    return embedded_environment_of(call->broker->embedded, call->origin.local_pid) != NULL
               ? cluster_embedded_sandbox_store(call->broker->cluster)
               : sandbox_store->shelf_id;
}

static void worker_place(struct worker *worker, const struct call *call)
{
    const PbRegisterRequest *request = call->request;
    const PbShelf *sandbox_store = request->shelf;
    struct broker *broker = call->broker;

    worker->is_embedded = broker->embedded != NULL &&
                          embedded_greet(broker->embedded, call->origin.local_pid) != NULL;
    text_copy_printable(worker->name, sizeof(worker->name), request->name);
    text_copy_printable(worker->version, sizeof(worker->version), request->version);
    if (sandbox_store != NULL) {
        text_copy(worker->sandbox_store_id, sizeof(worker->sandbox_store_id),
                  pool_sandbox_store_of(call));
        worker->sandboxes_max = sandbox_store->count_max;
        worker->memory_max_mib = sandbox_store->memory_max_mib;
        arena_free(TAKE(worker->vacant_arena, arena_new()));
        worker->vacant_sandbox_stores = takeover_list_sandbox_stores(call, worker->vacant_arena);
    }
    worker_set_images(worker, &(struct string_list){request->images, request->n_images});
    worker->registered_ms = clock_steady_ms();
    if (worker->group == NULL)
        worker->group = pool_group(worker->pool, pool_environment_of(call));

    text_copy(worker->token_id, sizeof(worker->token_id), call->principal->token_id);
}

struct worker *pool_register(struct pool *pool, const struct call *call)
{
    const PbRegisterRequest *request = call->request;

    if (pool->workers.count >= WORKERS_MAX && pool_find(pool, request->worker_id) == NULL)
        return NULL;

    struct worker *worker = worker_obtain(pool, request->worker_id);
    worker_place(worker, call);
    worker->connection = call->origin.connection;
    worker->slots = request->slots;
    uint32_t places = MIN(MAX(request->max_jobs, request->slots), WORKER_JOBS_MAX);
    owner_share_set(worker, places - (places - request->slots) / OWNERS_RESERVE_PART);
    worker->epoch = request->epoch;
    worker->sequence = 0;
    worker_clear_outbox(worker);
    worker_relist(worker);
    pool_renew(worker);
    if (worker->is_told_to_drain)
        pool_drain(worker);
    return worker;
}

void pool_hang_up(struct pool *pool, uint64_t connection, bool is_local)
{
    struct worker *next;

    for (struct worker *worker = TAILQ_FIRST(&pool->all); worker != NULL; worker = next) {
        next = TAILQ_NEXT(worker, link);
        if (worker->connection != connection)
            continue;
        worker->connection = 0;
        worker_relist(worker);
        if (is_local)
            worker_lose(worker, "its worker died");
    }
}

void pool_dismiss_unvouched(struct pool *pool)
{
    struct worker *next;

    for (struct worker *worker = TAILQ_FIRST(&pool->all); worker != NULL; worker = next) {
        next = TAILQ_NEXT(worker, link);
        if (!keyring_vouches_for(pool->broker->authority.keyring, worker->token_id))
            worker_lose(worker, "its worker's token is no longer valid");
    }
}

struct worker *pool_free_worker(const struct pool *pool, const struct worker_group *group)
{
    if (evtimer_pending(pool->pause, NULL) || pool->broker->is_closing)
        return NULL;
    return TAILQ_FIRST(&group->with_free_slots);
}

bool pool_has_room_for_owner(const struct job *job)
{
    const struct worker *next = TAILQ_FIRST(&job->group->with_free_slots);

    return job->account->running < job->broker->pool->owner_jobs_max || next == NULL ||
           worker_has_idle_slot(next) ||
           balance_has_idle_slot(job->broker->cluster, job->group->environment, NULL);
}

static bool worker_takes_orders(const struct worker *worker)
{
    return worker_is_ready(worker) && !worker->pool->broker->is_closing;
}

struct worker *pool_find_sandbox_store(const struct pool *pool, const PbSandboxRecord *held)
{
    struct worker *worker;

    TAILQ_FOREACH (worker, &pool->all, link)
        if (worker_takes_orders(worker) && worker_has_sandbox_store(worker, held))
            return worker;
    return NULL;
}

static bool worker_serves(const struct worker *worker, const char *environment, const char *image)
{
    return worker_takes_orders(worker) && text_equal(worker->group->environment, environment) &&
           (text_is_empty(image) || images_have(&worker->images, image));
}

bool pool_has_image(const struct pool *pool, const char *environment, const char *image)
{
    const struct worker *worker;

    TAILQ_FOREACH (worker, &pool->all, link)
        if (worker_serves(worker, environment, image))
            return true;
    return false;
}

struct worker *pool_choose_sandbox_store(const struct pool *pool, const char *environment,
                                         const char *image, uint32_t memory_mib)
{
    const char *demanded = pool_has_image(pool, environment, image) ? image : "";
    struct worker *best = NULL;
    struct worker *worker;

    TAILQ_FOREACH (worker, &pool->all, link)
        if (worker_serves(worker, environment, demanded) && worker_has_room(worker, memory_mib) &&
            (best == NULL || worker->running_sandboxes < best->running_sandboxes))
            best = worker;
    return best;
}

static void on_pause_over(int fd, short what, void *context)
{
    lifecycle_dispatch(((struct pool *)context)->broker);
}

void pool_pause(struct pool *pool, int64_t pause_ms)
{
    timer_start(pool->pause, pause_ms);
}

static void worker_take(struct worker *worker, struct job *job)
{
    job->worker = worker;
    TAILQ_INSERT_TAIL(&worker->jobs, job, place_link);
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
    struct worker *worker = worker_obtain(pool, job->worker_id);

    worker_take(worker, job);
    pool_renew(worker);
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
    TAILQ_REMOVE(&worker->jobs, job, place_link);
    worker->job_count -= job_takes_slot(job);
    worker->yielded_jobs -= TAKE(job->has_yielded, false);
    worker_relist(worker);
}

static PbOrder *order_new(const struct job *job, struct arena *arena)
{
    PbOrder *order = pb_order_new(arena);

    order->hold = pb_hold_new(arena);
    order->hold->worker_id = arena_string(arena, job->worker_id);
    order->hold->job_id = arena_string(arena, job->id);
    order->hold->attempt = job->attempt;
    return order;
}

static void runtimes_add(PbAssignment *assignment, const struct policy *policy, struct arena *arena)
{
    for (size_t i = 0; i < policy->language_count; i++)
        if (!text_is_empty(policy->languages[i]->runtime))
            ARENA_APPEND(arena, assignment->runtimes, assignment->n_runtimes,
                         arena_string(arena, policy->languages[i]->runtime));
}

void pool_order_start(struct job *job, Bytes payload)
{
    struct arena *arena = arena_new();
    PbOrder *order = order_new(job, arena);

    order->action_case = PB_ORDER_ACTION_START;
    order->start = grant_assign(job->grant, bytes_copy(arena, payload), arena);
    order->start->owner = arena_string(arena, job->owner);
    if (job->metadata->answer_within_ms != 0)
        order->start->answer_within_ms = (uint32_t)MAX(
            job->created_ms + job->metadata->answer_within_ms - clock_calendar_ms(), 1);
    order->start->language =
        message_copy(arena, languages_find(job->broker->authority.policy, job->metadata->language));
    if (!job_takes_slot(job)) {
        order->start->placement = placement_describe(job, arena);
        runtimes_add(order->start, job->broker->authority.policy, arena);
    }
    worker_post(job->worker, order, arena);
}

void pool_order_cancel(struct job *job)
{
    struct arena *arena = arena_new();
    PbOrder *order = order_new(job, arena);

    order->action_case = PB_ORDER_ACTION_CANCEL;
    order->cancel = true;
    worker_post(job->worker, order, arena);
}

static bool outbox_is_closed(const struct worker *worker)
{
    return worker->outbox_count >= OUTBOX_MAX || worker->connection == 0;
}

int pool_order_resize(struct job *job, const PbTerminal *size)
{
    if (outbox_is_closed(job->worker))
        return -ENOBUFS;

    struct arena *arena = arena_new();
    PbOrder *order = order_new(job, arena);
    order->action_case = PB_ORDER_ACTION_RESIZE;
    order->resize = message_copy(arena, size);
    worker_post(job->worker, order, arena);
    return 0;
}

int pool_order_signal(struct job *job, uint32_t signal)
{
    if (outbox_is_closed(job->worker))
        return -ENOBUFS;

    struct arena *arena = arena_new();
    PbOrder *order = order_new(job, arena);
    order->action_case = PB_ORDER_ACTION_SIGNAL;
    order->signal = signal;
    worker_post(job->worker, order, arena);
    return 0;
}

struct pool *pool_new(struct broker *broker)
{
    struct pool *pool = memory_new(sizeof(*pool));

    pool->broker = broker;
    pool->pause = timer_new(broker->loop, on_pause_over, pool);

    TAILQ_INIT(&pool->all);
    return pool;
}

void pool_free(struct pool *pool)
{
    if (pool == NULL)
        return;
    index_clear(&pool->workers, worker_free);
    while (pool->groups != NULL) {
        AUTO_FREE struct worker_group *group = pool->groups;

        pool->groups = group->next;
        queue_free(group->queue);
        while (group->capability_queues != NULL) {
            AUTO_FREE struct capability_queue *capability_queue = group->capability_queues;

            group->capability_queues = capability_queue->next;
            queue_free(capability_queue->queue);
        }
    }
    loop_forget(&pool->pause);
    free(pool);
}
