#include "broker/pool/worker.h"

#include "broker/pool/pool.h"

#include "base/text.h"

/* A message ends with the order that takes it past this. */
#define ORDERS_BYTES (4 * MIB)

struct pending_order {
    TAILQ_ENTRY(pending_order) link;
    struct arena *arena;
    PbOrder *order;
};

void worker_post(struct worker *worker, PbOrder *order, struct arena *arena)
{
    struct pending_order *pending = arena_take(arena, sizeof(*pending));

    pending->arena = arena;
    pending->order = order;
    TAILQ_INSERT_TAIL(&worker->outbox, pending, link);
    worker->outbox_count++;
    if (worker->finishes_unanswered == 0)
        calls_wake(&worker->pollers);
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

bool worker_has_shelf(const struct worker *worker, const PbTenancy *tenancy)
{
    return worker->crew != NULL && text_equal(worker->shelf_id, tenancy->shelf_id) &&
           text_equal(worker->crew->environment, tenancy->environment);
}

bool worker_has_room(const struct worker *worker, uint32_t memory_mib)
{
    return worker->running_sandboxes < worker->sandboxes_max &&
           (worker->memory_max_mib == 0 ||
            worker->running_memory_mib + memory_mib <= worker->memory_max_mib);
}
