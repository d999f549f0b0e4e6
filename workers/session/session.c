#include "workers/session/session.h"

#include <limits.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "proto/options/daemon_options.h"
#include "workers/held/held_orders.h"
#include "workers/session/handover.h"
#include "workers/session/inventory.h"
#include "workers/task/provision.h"
#include "workers/task/task.h"

#define REGISTER_PAUSE_MS 20
#define HEARTBEATS_IN_A_LEASE 6

/* A call's timeout is this fraction of a lease. Giving up on a silent broker takes two timeouts,
 * which leaves time to reach another broker. */
#define TIMEOUTS_IN_A_LEASE 8
/* If a registration gets no answer in this time, the broker counts as away. */
#define AWAY_AFTER_MS 1000
#define REGISTER_AGAIN_MS 3000

#define DROPPED_KEPT WORKER_JOBS_MAX

struct dropped {
    char job_id[IDENTIFIER_SIZE];
    uint32_t attempt;
};

/* Holds orders that arrived before earlier ones. There is at most one for each call in flight. */
struct early_orders {
    TAILQ_ENTRY(early_orders) link;
    struct arena *arena;
    PbOrders *orders;
};

struct session {
    struct worker *worker;
    struct event *drain_order;
    int exit_code;
    uint32_t epoch;
    uint32_t obeyed_sequence;
    TAILQ_HEAD(, early_orders) early;

    struct channel_call *registration;
    struct channel_call *lease;
    struct channel_call *heartbeat;
    struct event *register_timer;
    struct event *heartbeat_timer;
    struct event *expiry_timer;
    struct inventory *inventory;
    /* While it drains, this is the broker's latest list of the held sandboxes to move. */
    PbRegisterResponse *ordered_moves;
    struct arena *moves_arena;
    struct handover *handover;
    struct event *handover_done;

    uint32_t lease_ms;
    int64_t renewal_sent_ms;
    bool is_registered;
    bool is_away;
    bool has_changes;

    struct dropped dropped[DROPPED_KEPT];
    size_t dropped_count;
};

static void sandbox_discard(const struct worker *worker, const char *id)
{
    AUTO_ARENA struct arena *arena = arena_new();

    held_sandbox_discard(worker->sandbox_store, id, arena);
}

static void order_obey(struct session *session, const PbOrder *order)
{
    struct task *task = order->hold != NULL ? task_find(session->worker, order->hold) : NULL;

    if (order->action_case == PB_ORDER_ACTION_START && order->hold != NULL && task == NULL &&
        order->start->limits != NULL)
        task_start(session->worker, order->hold, order->start);
    else if (order->action_case == PB_ORDER_ACTION_SIGNAL && task != NULL)
        task_signal(task, (int)order->signal);
    else if (order->action_case == PB_ORDER_ACTION_CANCEL && task != NULL)
        task_stop(task, TASK_STOP_CANCEL);
    else if (order->action_case == PB_ORDER_ACTION_RESIZE && task != NULL)
        task_resize(task, order->resize);
    else if (order->action_case == PB_ORDER_ACTION_STOP)
        held_sandbox_stop(session->worker->sandbox_store, order->stop);
    else if (order->action_case == PB_ORDER_ACTION_KILL)
        held_sandbox_kill(session->worker->sandbox_store, order->kill);
    else if (order->action_case == PB_ORDER_ACTION_PAUSE)
        held_sandbox_pause(session->worker->sandbox_store, order->pause);
    else if (order->action_case == PB_ORDER_ACTION_REMOVE)
        held_sandbox_remove(session->worker->sandbox_store, order->remove);
    else if (order->action_case == PB_ORDER_ACTION_DISCARD)
        sandbox_discard(session->worker, order->discard);
    else if (order->action_case == PB_ORDER_ACTION_REMOVE_IMAGE)
        transfers_remove_image(session->worker->transfers, order->remove_image);
    else if (order->action_case == PB_ORDER_ACTION_DELETE_MANIFEST)
        transfers_delete_manifest(session->worker->transfers, order->delete_manifest);
    else if (order->action_case == PB_ORDER_ACTION_DRAIN)
        event_active(session->drain_order, EV_TIMEOUT, 0);
}

static void orders_obey(struct session *session, const PbOrders *orders)
{
    session->obeyed_sequence = orders->sequence;
    for (size_t i = 0; i < orders->n_orders; i++)
        order_obey(session, orders->orders[i]);
}

static struct early_orders *early_take_next(struct session *session)
{
    struct early_orders *early;

    TAILQ_FOREACH (early, &session->early, link) {
        if (early->orders->sequence == session->obeyed_sequence + 1) {
            TAILQ_REMOVE(&session->early, early, link);
            return early;
        }
    }
    return NULL;
}

static void early_clear(struct session *session)
{
    struct early_orders *early;

    while ((early = TAILQ_FIRST(&session->early)) != NULL) {
        TAILQ_REMOVE(&session->early, early, link);
        arena_free(early->arena);
    }
}

/* Carries out orders, or keeps them until those that are numbered before them have come. */
static void session_obey(struct session *session, const PbOrders *orders)
{
    struct early_orders *early;

    if (orders->epoch != session->epoch || orders->sequence == 0)
        return;
    if (orders->sequence != session->obeyed_sequence + 1) {
        struct arena *arena = arena_new();
        early = arena_take(arena, sizeof(*early));
        early->arena = arena;
        early->orders = message_copy(arena, orders);
        TAILQ_INSERT_TAIL(&session->early, early, link);
        return;
    }
    orders_obey(session, orders);
    while ((early = early_take_next(session)) != NULL) {
        orders_obey(session, early->orders);
        arena_free(early->arena);
    }
}

/* A draining worker leaves once it has no tasks, has moved its held sandboxes, and the broker
 * either knows that or is away. */
static void drain_check(struct session *session)
{
    struct worker *worker = session->worker;

    if (!worker->is_draining || !TAILQ_EMPTY(&worker->tasks) ||
        !(session->is_registered || session->is_away))
        return;
    if (session->handover == NULL && session->ordered_moves != NULL &&
        worker->sandbox_store != NULL)
        session->handover = handover_new(worker, session->ordered_moves, session->handover_done);
    if (!session_is_handing_over(session))
        event_base_loopbreak(worker->loop);
}

static void on_handover_done(int fd, short what, void *session)
{
    drain_check(session);
}

bool session_is_handing_over(const struct session *session)
{
    return session->handover != NULL && !handover_is_done(session->handover);
}

void session_check_images(struct session *session)
{
    inventory_check(session->inventory);
}

void session_drain(struct session *session, int exit_code)
{
    if (TAKE(session->worker->is_draining, true))
        return;
    session->exit_code = exit_code;
    /* Registering again tells the broker that we have no slots. */
    session_restart(session);
}

int session_exit_code(const struct session *session)
{
    return session->exit_code;
}

static void session_fail(struct session *session, const struct error *error)
{
    if (error->retryable) {
        session_restart(session);
        return;
    }
    error_log(error);
    session->exit_code = error_exit_code(error);
    event_base_loopbreak(session->worker->loop);
}

/* The lease is counted from when we sent the request, so it always ends here before it ends at the
 * broker. */
static void lease_renew(struct session *session)
{
    int64_t left_ms = session->renewal_sent_ms + session->lease_ms - clock_steady_ms();

    timer_start(session->expiry_timer, left_ms > 0 ? left_ms : 0);
    timer_start(session->heartbeat_timer,
                session->has_changes ? 0 : session->lease_ms / HEARTBEATS_IN_A_LEASE);
}

static void on_expiry(int fd, short what, void *context)
{
    struct session *session = context;

    if (!TAILQ_EMPTY(&session->worker->tasks))
        log_line("The broker has been silent for a whole lease, so this worker ends its jobs.");
    tasks_stop(session->worker, TASK_STOP_ABANDON);
    held_sandboxes_stop_all(session->worker->sandbox_store);
    /* A broker that has been away for so long is not waited for. The sandboxes stay here. */
    if (session->worker->is_draining && session->handover != NULL)
        event_base_loopbreak(session->worker->loop);

    /* The worker takes a new id. Under the old one, the broker would think that those jobs had
     * never arrived, and would run them again. */
    identifier_new('w', session->worker->id);
    session->dropped_count = 0;
    session_restart(session);
}

static void on_heartbeat(void *context, void *response, const struct error *error)
{
    if (error != NULL)
        session_fail(context, error);
    else
        lease_renew(context);
}

static void on_heartbeat_due(int fd, short what, void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct session *session = context;
    PbHeartbeatRequest *request = pb_heartbeat_request_new(arena);
    const struct isolation *isolation = session->worker->isolation;
    struct string_list warnings = {0};
    const struct task *task;

    request->worker_id = session->worker->id;
    /* Fetches and builds take long, and have a bound of their own, so they need no slot. */
    TAILQ_FOREACH (task, &session->worker->tasks, link) {
        if (task->entry.has_yielded || task->building != NULL || provision_is_fetching(task))
            ARENA_APPEND(arena, request->yielded, request->n_yielded, task->hold);
        if (provision_is_fetching(task))
            ARENA_APPEND(arena, request->fetching, request->n_fetching, task->hold);
    }
    sandbox_store_add_footprints(session->worker->sandbox_store, request, arena);
    isolation->backend->list_warnings(isolation, &warnings, arena);
    request->warnings = warnings.items;
    request->n_warnings = warnings.count;
    session->has_changes = false;
    session->renewal_sent_ms = clock_steady_ms();
    channel_call(session->worker->channel, CALL_HEARTBEAT, request, on_heartbeat, session,
                 &session->heartbeat);
}

void session_send_heartbeat(struct session *session)
{
    session->has_changes = true;
    if (session->is_registered && session->heartbeat == NULL)
        timer_start(session->heartbeat_timer, 0);
}

static void lease_ask(struct session *session);

static void on_leased(void *context, void *response, const struct error *error)
{
    if (error != NULL) {
        session_fail(context, error);
        return;
    }
    session_obey(context, response);
    lease_ask(context);
}

static void lease_ask(struct session *session)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbLeaseRequest *request = pb_lease_request_new(arena);

    request->worker_id = session->worker->id;
    request->epoch = session->epoch;
    channel_call(session->worker->channel, CALL_LEASE, request, on_leased, session,
                 &session->lease);
}

static void protocol_refuse(struct session *session, uint32_t theirs)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct error error;

    error_set(&error, ERROR_WORKER_VERSION, "protocol_version",
              arena_format(arena, "%u", WORKER_PROTOCOL_VERSION),
              arena_format(arena, "%u", theirs));
    session_fail(session, &error);
}

static void on_registered(void *context, void *response, const struct error *error)
{
    struct session *session = context;
    const PbRegisterResponse *registered = response;

    event_del(session->register_timer);
    if (error != NULL) {
        session_fail(session, error);
        return;
    }
    if (registered->protocol_version != WORKER_PROTOCOL_VERSION) {
        protocol_refuse(session, registered->protocol_version);
        return;
    }
    channel_set_timeout(session->worker->channel, registered->lease_ms / TIMEOUTS_IN_A_LEASE);
    if (session->is_away)
        log_line("Reached the broker.");
    session->is_away = false;
    session->is_registered = true;
    session->lease_ms = registered->lease_ms;
    arena_free(TAKE(session->moves_arena, arena_new()));
    session->ordered_moves =
        registered->n_sandboxes_to_move > 0 ? message_copy(session->moves_arena, registered) : NULL;
    /* This broker may not have heard our warnings, or which of our jobs have yielded. */
    session->has_changes = true;
    lease_renew(session);

    for (size_t i = 0; i < registered->n_stale; i++) {
        struct task *task = task_find(session->worker, registered->stale[i]);
        if (task != NULL)
            task_stop(task, TASK_STOP_ABANDON);
    }
    lease_ask(session);
    drain_check(session);
}

static void on_task_finished(void *session, const PbOrders *orders)
{
    session_obey(session, orders);
    drain_check(session);
}

static void on_task_dropped(void *context, const PbHold *hold)
{
    struct session *session = context;
    struct dropped *dropped = &session->dropped[session->dropped_count++ % DROPPED_KEPT];

    text_copy(dropped->job_id, sizeof(dropped->job_id), hold->job_id);
    dropped->attempt = hold->attempt;
    drain_check(session);
}

static void holds_describe(struct session *session, PbRegisterRequest *request, struct arena *arena)
{
    const struct task *task;

    TAILQ_FOREACH (task, &session->worker->tasks, link) {
        if (task->stop == TASK_STOP_ABANDON)
            ARENA_APPEND(arena, request->dropped, request->n_dropped, task->hold);
        else
            ARENA_APPEND(arena, request->holds, request->n_holds, task->hold);
    }
    for (size_t i = 0; i < MIN(session->dropped_count, DROPPED_KEPT); i++) {
        PbHold *hold = pb_hold_new(arena);

        hold->job_id = session->dropped[i].job_id;
        hold->attempt = session->dropped[i].attempt;
        ARENA_APPEND(arena, request->dropped, request->n_dropped, hold);
    }
}

static void registration_send(struct session *session)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct worker *worker = session->worker;
    PbRegisterRequest *request = pb_register_request_new(arena);
    char host_name[HOST_NAME_MAX + 1] = "";
    gethostname(host_name, sizeof(host_name) - 1);
    early_clear(session);
    session->obeyed_sequence = 0;
    session->renewal_sent_ms = clock_steady_ms();

    request->protocol_version = WORKER_PROTOCOL_VERSION;
    request->version = SANDGATE_VERSION;
    request->worker_id = worker->id;
    request->name = text_from_bytes(arena, host_name, strlen(host_name));
    request->slots = worker->is_draining ? 0 : worker->slots;
    request->has_gvisor = worker->gvisor != NULL;
    request->max_jobs = worker->jobs_max;
    request->epoch = ++session->epoch;
    request->shelf = sandbox_store_describe(worker->sandbox_store, arena);
    inventory_describe(session->inventory, request, arena);
    holds_describe(session, request, arena);
    channel_call(worker->channel, CALL_REGISTER, request, on_registered, session,
                 &session->registration);
    timer_start(session->register_timer, session->is_away ? REGISTER_AGAIN_MS : AWAY_AFTER_MS);
}

/* A registration that waits for a connection grows stale, so it is replaced every so often. */
static void on_register_timer(int fd, short what, void *context)
{
    struct session *session = context;

    if (session->registration != NULL && !session->is_away) {
        log_line("The broker does not answer. This worker keeps trying.");
        session->is_away = true;
    }
    channel_abandon(&session->registration);
    registration_send(session);
    drain_check(session);
}

void session_restart(struct session *session)
{
    session->is_registered = false;
    channel_abandon(&session->registration);
    channel_abandon(&session->lease);
    channel_abandon(&session->heartbeat);
    event_del(session->heartbeat_timer);
    timer_start(session->register_timer, REGISTER_PAUSE_MS);
}

static void on_restart_needed(void *session)
{
    session_restart(session);
}

static void on_status_changed(void *session)
{
    session_send_heartbeat(session);
}

struct session *session_new(struct worker *worker, struct event *drain_order)
{
    struct session *session = memory_new(sizeof(*session));

    session->worker = worker;
    session->drain_order = drain_order;
    worker->events = (struct task_events){on_task_finished, on_task_dropped, on_restart_needed,
                                          on_status_changed, session};
    TAILQ_INIT(&session->early);
    session->register_timer = timer_new(worker->loop, on_register_timer, session);
    session->heartbeat_timer = timer_new(worker->loop, on_heartbeat_due, session);
    session->expiry_timer = timer_new(worker->loop, on_expiry, session);
    session->handover_done = timer_new(worker->loop, on_handover_done, session);
    session->inventory = inventory_new(worker, on_restart_needed, session);
    registration_send(session);
    return session;
}

void session_free(struct session *session)
{
    if (session == NULL)
        return;
    channel_abandon(&session->registration);
    channel_abandon(&session->lease);
    channel_abandon(&session->heartbeat);
    loop_forget(&session->register_timer);
    loop_forget(&session->heartbeat_timer);
    loop_forget(&session->expiry_timer);
    handover_free(session->handover);
    loop_forget(&session->handover_done);
    arena_free(session->moves_arena);
    inventory_free(session->inventory);
    early_clear(session);
    free(session);
}
