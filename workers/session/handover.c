#include "workers/session/handover.h"

#include "base/log.h"
#include "base/path.h"
#include "workers/held/held_orders.h"

#define MOVES_AT_ONCE 4
#define RETRY_MS 100
#define EXPORTS_MAX 3

/* One of these moves one sandbox after another. */
struct mover {
    struct handover *handover;
    struct event *turn;
    const char *id; /* NULL once there are no more. */
    bool has_image;
    enum {
        MOVE_STOPPING,
        MOVE_EXPORTING,
        MOVE_REPORTING,
        MOVE_REMOVING
    } phase;
    unsigned export_count;
    struct transfer_wait wait;
    struct channel_call *report;
};

struct handover {
    struct worker *worker;
    struct arena *arena;
    const PbRegisterResponse *ordered;
    struct event *done;
    size_t next;
    struct mover movers[MOVES_AT_ONCE];
};

static void mover_take_next(struct mover *mover)
{
    struct handover *handover = mover->handover;
    const struct sandbox_store *store = handover->worker->sandbox_store;

    *mover = (struct mover){handover, mover->turn, .wait.done = mover->turn};
    while (mover->id == NULL && handover->next < handover->ordered->n_sandboxes_to_move) {
        const PbSandboxToMove *move = handover->ordered->sandboxes_to_move[handover->next++];
        const char *id = move->sandbox_id;

        mover->has_image = move->has_image;
        sandbox_store_take_over(store, id);
        if (sandbox_id_is_valid(id) &&
            store->backend->exists(path_join(store->path, id, handover->arena)))
            mover->id = id;
    }
    if (mover->id != NULL)
        timer_start(mover->turn, 0);
    else if (handover_is_done(handover))
        event_active(handover->done, EV_TIMEOUT, 0);
}

static void mover_give_up(struct mover *mover, const struct error *error)
{
    log_line("The sandbox %s stays on this worker's disk. %s", mover->id, error->message);
    mover_take_next(mover);
}

static void export_start(struct mover *mover)
{
    struct handover *handover = mover->handover;
    PbBuilderOrder *order = pb_builder_order_new(handover->arena);

    order->work_case = PB_BUILDER_ORDER_WORK_EXPORT_SANDBOX;
    order->export_sandbox = true;
    order->sandbox_has_image = mover->has_image;
    order->sandbox_folder =
        path_join(handover->worker->sandbox_store->path, mover->id, handover->arena);
    order->target = pb_image_target_new(handover->arena);
    order->target->registry = handover->ordered->registry;
    mover->phase = MOVE_EXPORTING;
    mover->export_count++;
    transfers_run(handover->worker->transfers, mover->id, mover->id, order, &mover->wait);
}

static void on_reported(void *context, void *response, const struct error *error)
{
    struct mover *mover = context;
    struct worker *worker = mover->handover->worker;

    if (error != NULL && !error->retryable) {
        mover_give_up(mover, error);
        return;
    }
    if (error == NULL) {
        mover->id = held_sandbox_discard(worker->sandbox_store, mover->id, mover->handover->arena);
        mover->phase = MOVE_REMOVING;
    }
    timer_start(mover->turn, RETRY_MS);
}

static void report_send(struct mover *mover)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct worker *worker = mover->handover->worker;
    PbMoveSandboxRequest *request = pb_move_sandbox_request_new(arena);

    request->worker_id = worker->id;
    request->sandbox_id = (char *)mover->id;
    request->manifest = mover->wait.manifest;
    mover->phase = MOVE_REPORTING;
    channel_call(worker->channel, CALL_MOVE_SANDBOX, request, on_reported, mover, &mover->report);
}

static void on_turn(int fd, short what, void *context)
{
    struct mover *mover = context;
    struct sandbox_store *store = mover->handover->worker->sandbox_store;

    if (held_sandbox_is_busy(store, mover->id)) {
        held_sandbox_stop(store, mover->id);
        timer_start(mover->turn, RETRY_MS);
    } else if (mover->phase == MOVE_REMOVING) {
        mover_take_next(mover);
    } else if (mover->phase != MOVE_STOPPING && !mover->wait.has_failed) {
        report_send(mover);
    } else if (mover->export_count < EXPORTS_MAX) {
        export_start(mover);
    } else {
        mover_give_up(mover, &mover->wait.error);
    }
}

struct handover *handover_new(struct worker *worker, const PbRegisterResponse *ordered,
                              struct event *done)
{
    struct arena *arena = arena_new();
    struct handover *handover = arena_take(arena, sizeof(*handover));

    *handover = (struct handover){worker, arena, message_copy(arena, ordered), done};
    log_line("Moving %zu held sandboxes to the registry.", ordered->n_sandboxes_to_move);
    for (struct mover *mover = handover->movers; mover < handover->movers + MOVES_AT_ONCE;
         mover++) {
        mover->handover = handover;
        mover->turn = timer_new(worker->loop, on_turn, mover);
        mover_take_next(mover);
    }
    return handover;
}

void handover_free(struct handover *handover)
{
    if (handover == NULL)
        return;
    for (struct mover *mover = handover->movers; mover < handover->movers + MOVES_AT_ONCE;
         mover++) {
        transfer_abandon(&mover->wait);
        channel_abandon(&mover->report);
        loop_forget(&mover->turn);
    }
    arena_free(handover->arena);
}

bool handover_is_done(const struct handover *handover)
{
    bool is_done = handover->next == handover->ordered->n_sandboxes_to_move;

    for (size_t i = 0; i < MOVES_AT_ONCE; i++)
        is_done &= handover->movers[i].id == NULL;
    return is_done;
}
