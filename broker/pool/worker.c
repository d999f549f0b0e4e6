#include "broker/pool/worker.h"

#include "base/clock.h"
#include "base/text.h"
#include "broker/pool/pool.h"

/* A message takes no more orders once it is larger than this. */
#define ORDERS_BYTES (4 * MIB)

#define LACKS_MAX 64
#define LACK_REMEMBERED_MS 300000
#define WARNINGS_MAX 8
#define WARNING_BYTES_MAX 512

struct pending_order {
    TAILQ_ENTRY(pending_order) link;
    struct arena *arena;
    PbOrder *order;
};

struct worker *worker_new(struct pool *pool, const char *id)
{
    struct worker *worker = memory_new(sizeof(*worker));

    worker->pool = pool;
    text_copy(worker->id, sizeof(worker->id), id);
    TAILQ_INIT(&worker->jobs);
    TAILQ_INIT(&worker->outbox);
    TAILQ_INIT(&worker->pollers);
    return worker;
}

void worker_free(struct worker *worker)
{
    worker_clear_outbox(worker);
    loop_forget(&worker->expiry);
    arena_free(worker->lacks_arena);
    worker_images_done(&worker->images);
    arena_free(worker->warnings_arena);
    arena_free(worker->vacant_arena);
    free(worker);
}

void worker_post(struct worker *worker, PbOrder *order, struct arena *arena)
{
    struct pending_order *pending = arena_take(arena, sizeof(*pending));

    pending->arena = arena;
    pending->order = order;
    TAILQ_INSERT_TAIL(&worker->outbox, pending, link);
    worker->outbox_count++;
    if (worker->finishes_unanswered == 0)
        wait_queue_wake(&worker->pollers);
}

static void first_drop(struct worker *worker)
{
    struct pending_order *pending = TAILQ_FIRST(&worker->outbox);

    TAILQ_REMOVE(&worker->outbox, pending, link);
    worker->outbox_count--;
    arena_free(pending->arena);
}

PbOrders *worker_collect(struct worker *worker, struct arena *arena)
{
    PbOrders *orders = pb_orders_new(arena);
    size_t bytes = 0;

    while (worker->outbox_count > 0 && bytes < ORDERS_BYTES) {
        const PbOrder *order = TAILQ_FIRST(&worker->outbox)->order;

        bytes += message_size(order);
        ARENA_APPEND(arena, orders->orders, orders->n_orders, message_copy(arena, order));
        first_drop(worker);
    }
    orders->epoch = worker->epoch;
    if (orders->n_orders > 0)
        orders->sequence = ++worker->sequence;
    return orders;
}

void worker_clear_outbox(struct worker *worker)
{
    while (worker->outbox_count > 0)
        first_drop(worker);
}

bool worker_is_ready(const struct worker *worker)
{
    return worker->connection != 0 && worker->slots > 0;
}

bool worker_has_idle_slot(const struct worker *worker)
{
    return worker->job_count < worker->slots;
}

/* A draining worker reports no slots, but its jobs still count as busy ones. */
uint32_t worker_busy_slots(const struct worker *worker)
{
    return worker->slots != 0 && worker->job_count > worker->slots ? worker->slots
                                                                   : worker->job_count;
}

static bool need_is_unmet(const char *need, const struct string_list *lacks,
                          const struct string_list *images, bool has_gvisor)
{
    if (need == NULL)
        return false;
    if (text_starts_with(need, NEED_GVISOR))
        return !has_gvisor || need_is_unmet(need + strlen(NEED_GVISOR), lacks, images, true);
    return text_starts_with(need, NEED_IMAGE) ? !images_have(images, need + strlen(NEED_IMAGE))
                                              : string_list_has(lacks, need);
}

bool worker_lacks(const struct worker *worker, const char *need)
{
    return need_is_unmet(need, &worker->lacks, &worker->images.references, worker->has_gvisor);
}

bool worker_status_lacks(const PbWorkerStatus *status, const char *need)
{
    return need_is_unmet(need, &(struct string_list){status->lacks, status->n_lacks},
                         &(struct string_list){status->images, status->n_images},
                         status->has_gvisor);
}

void worker_add_lack(struct worker *worker, const char *need)
{
    if (worker->lacks_arena == NULL) {
        worker->lacks_arena = arena_new();
        worker->lacks_until_ms = clock_steady_ms() + LACK_REMEMBERED_MS;
    }
    if (!worker_lacks(worker, need) && worker->lacks.count < LACKS_MAX)
        string_list_add(&worker->lacks, worker->lacks_arena, "%s", need);
}

void worker_expire_lacks(struct worker *worker)
{
    if (clock_steady_ms() <= worker->lacks_until_ms)
        return;
    arena_free(TAKE_POINTER(worker->lacks_arena));
    worker->lacks = (struct string_list){0};
}

void worker_set_warnings(struct worker *worker, const struct string_list *warnings)
{
    arena_free(TAKE(worker->warnings_arena, warnings->count > 0 ? arena_new() : NULL));
    worker->warnings = (struct string_list){0};
    for (size_t i = 0; i < warnings->count && i < WARNINGS_MAX; i++)
        string_list_add(
            &worker->warnings, worker->warnings_arena, "%s",
            text_shorten(worker->warnings_arena, warnings->items[i], WARNING_BYTES_MAX));
}

PbWorkerStatus *worker_describe(const struct worker *worker, struct arena *arena)
{
    PbWorkerStatus *status = pb_worker_status_new(arena);

    status->worker_id = (char *)worker->id;
    status->name = (char *)worker->name;
    status->version = (char *)worker->version;
    status->environment = worker->group->environment;
    status->state = worker_is_ready(worker) ? WORKER_READY : "draining";
    if (worker->connection == 0)
        status->state = "away";
    status->has_gvisor = worker->has_gvisor;
    status->slots = worker->slots;
    status->busy_slots = worker_busy_slots(worker);
    status->jobs = worker->job_count;
    status->lacks = worker->lacks.items;
    status->n_lacks = worker->lacks.count;
    status->images = worker->images.references.items;
    status->n_images = worker->images.references.count;
    status->warnings = worker->warnings.items;
    status->n_warnings = worker->warnings.count;
    status->max_sandboxes = worker->sandboxes_max;
    status->running_sandboxes = worker->running_sandboxes;
    return status;
}

bool worker_has_sandbox_store(const struct worker *worker, const PbSandboxRecord *sandbox)
{
    return worker->group != NULL &&
           text_equal(worker->sandbox_store_id, sandbox->sandbox_store_id) &&
           text_equal(worker->group->environment, sandbox->environment);
}

bool worker_has_room(const struct worker *worker, uint32_t memory_mib)
{
    return worker->running_sandboxes < worker->sandboxes_max &&
           (worker->memory_max_mib == 0 ||
            worker->running_memory_mib + memory_mib <= worker->memory_max_mib);
}
