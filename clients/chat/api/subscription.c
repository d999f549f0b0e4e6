#include "clients/chat/api/subscription.h"

#include <event2/util.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "clients/chat/api/websocket.h"

#define PAUSE_FIRST_MS 100
#define PAUSE_MAX_MS 30000
#define DOUBLINGS_MAX 10

/* A connection that lasted this long ends a series of failures. */
#define STABLE_MS 5000

/* An old connection stays this long beside its successor, for the answers that it is owed. */
#define OVERLAP_MS 3000

struct socket {
    struct subscription *subscription;
    struct websocket *websocket;
    uint64_t number;
    int64_t opened_ms; /* This is 0 until it is open. */
};

struct subscription {
    struct event_base *loop;
    struct tenant *tenant;
    struct http_route route;
    inbound_fn *on_inbound;
    void *context;

    struct api_task *task;
    struct socket *current;
    struct socket *retiring;
    uint64_t socket_count;
    unsigned failure_count;
    struct event *retry_timer;
    struct event *retire_timer;
    struct event *ping_timer;
};

static void socket_close(struct socket **slot)
{
    struct socket *socket = TAKE_POINTER(*slot);

    if (socket != NULL)
        websocket_free(socket->websocket);
    free(socket);
}

static int64_t random_below(int64_t bound)
{
    uint32_t number = 0;

    evutil_secure_rng_get_bytes(&number, sizeof(number));
    return bound > 0 ? number % bound : 0;
}

/* The pause is partly random, so that bridges that lost their connections together do not return
 * together. A vendor's own figures make it longer. */
static void retry_schedule(struct subscription *subscription, bool was_open)
{
    const struct tenant *tenant = subscription->tenant;
    int64_t bound_ms = MIN(
        (int64_t)PAUSE_FIRST_MS << MIN(subscription->failure_count, DOUBLINGS_MAX), PAUSE_MAX_MS);
    int64_t own_ms = bound_ms / 2 + random_below(bound_ms / 2);
    int64_t asked_ms =
        was_open ? random_below(tenant->reconnect_jitter_ms) : tenant->reconnect_interval_ms;

    subscription->failure_count++;
    timer_start(subscription->retry_timer, MAX(own_ms, asked_ms));
}

static void successor_schedule(struct subscription *subscription, const struct socket *ended)
{
    if (ended->opened_ms != 0 && clock_steady_ms() - ended->opened_ms >= STABLE_MS)
        subscription->failure_count = 0;
    retry_schedule(subscription, ended->opened_ms != 0);
}

static void inbound_answer(const struct inbound *inbound, bool is_accepted)
{
    const struct subscription *subscription = inbound->origin;
    struct socket *const sockets[] = {subscription->current, subscription->retiring};
    Bytes answer = is_accepted ? inbound->acceptance : inbound->refusal;

    for (size_t i = 0; i < COUNT_OF(sockets) && answer.len > 0; i++)
        if (sockets[i] != NULL && sockets[i]->number == inbound->connection_number)
            websocket_send(sockets[i]->websocket, answer,
                           inbound->tenant->vendor->has_binary_frames);
}

static void on_message(void *context, Bytes message)
{
    struct socket *socket = context;
    struct subscription *subscription = socket->subscription;
    struct inbound *inbound = inbound_new(subscription->tenant, message);

    inbound->answer = inbound_answer;
    inbound->origin = subscription;
    inbound->connection_number = socket->number;
    subscription->tenant->vendor->receive_frame(inbound);
    if (inbound->asks_to_reconnect && socket == subscription->current) {
        log_line("The connection to %s is being replaced, as it asked.",
                 subscription->tenant->vendor->name);
        socket_close(&subscription->retiring);
        event_del(subscription->retire_timer);
        subscription->retiring = TAKE_POINTER(subscription->current);
        successor_schedule(subscription, socket);
    }
    subscription->on_inbound(subscription->context, inbound);
}

static void on_open(void *context)
{
    struct socket *socket = context;
    struct subscription *subscription = socket->subscription;

    socket->opened_ms = clock_steady_ms();
    log_line("Ready for chat, connected to %s.", subscription->tenant->vendor->name);
    timer_start(subscription->retire_timer, OVERLAP_MS);
    if (subscription->tenant->vendor->ping != NULL)
        timer_start(subscription->ping_timer, 0);
}

static void on_close(void *context, const char *reason)
{
    struct socket *socket = context;
    struct subscription *subscription = socket->subscription;

    if (socket != subscription->current) {
        socket_close(&subscription->retiring);
        return;
    }
    log_line("The connection to %s ended, and will be made again: %s.",
             subscription->tenant->vendor->name, reason);
    successor_schedule(subscription, socket);
    socket_close(&subscription->current);
}

static void failure_note(struct subscription *subscription, const char *problem)
{
    log_line("Cannot reach %s yet: %s. 'sandgate chat check' says more.",
             subscription->tenant->vendor->name, problem);
    retry_schedule(subscription, false);
}

static void on_located(void *context, const struct api_task *task)
{
    struct subscription *subscription = context;

    if (task->outcome != API_OK) {
        failure_note(subscription, task->problem);
        return;
    }
    /* Whatever comes over the connection is trusted, so it must be as safe as the API. */
    if (!text_starts_with(task->handle, "wss://") &&
        !text_starts_with(task->tenant->api_url, "http://")) {
        failure_note(subscription, "it offered a connection without TLS");
        return;
    }

    struct socket *socket = subscription->current = memory_new(sizeof(*socket));
    socket->subscription = subscription;
    socket->number = ++subscription->socket_count;
    socket->websocket =
        websocket_new(subscription->loop, task->handle, subscription->route,
                      &(struct websocket_handlers){on_open, on_message, on_close, socket});
}

static void on_signed_in(void *context, const struct api_task *task)
{
    struct subscription *subscription = context;

    if (task->outcome != API_OK) {
        failure_note(subscription, task->problem);
        return;
    }
    subscription->tenant->is_signed_in = true;
    if (subscription->tenant->has_connection)
        timer_start(subscription->retry_timer, 0);
    else
        log_line("Signed in to %s.", subscription->tenant->vendor->name);
}

static void on_retry_due(int fd, short what, void *context)
{
    struct subscription *subscription = context;
    struct tenant *tenant = subscription->tenant;

    if (tenant->is_signed_in)
        tenant->vendor->locate(
            api_task_new(tenant, NULL, on_located, subscription, &subscription->task));
    else
        tenant->vendor->sign_in(
            api_task_new(tenant, NULL, on_signed_in, subscription, &subscription->task));
}

static void on_retire_due(int fd, short what, void *context)
{
    socket_close(&((struct subscription *)context)->retiring);
}

static void on_ping_due(int fd, short what, void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct subscription *subscription = context;
    const struct tenant *tenant = subscription->tenant;

    if (subscription->current == NULL)
        return;
    websocket_send(subscription->current->websocket, tenant->vendor->ping(tenant, arena),
                   tenant->vendor->has_binary_frames);
    timer_start(subscription->ping_timer, MAX(tenant->ping_interval_ms, SECOND_MS));
}

struct subscription *subscription_new(struct event_base *loop, struct tenant *tenant,
                                      struct http_route route, inbound_fn *on_inbound,
                                      void *context)
{
    struct subscription *subscription = memory_new(sizeof(*subscription));

    *subscription =
        (struct subscription){loop,
                              tenant,
                              route,
                              on_inbound,
                              context,
                              .retry_timer = timer_new(loop, on_retry_due, subscription),
                              .retire_timer = timer_new(loop, on_retire_due, subscription),
                              .ping_timer = timer_new(loop, on_ping_due, subscription)};
    timer_start(subscription->retry_timer, 0);
    return subscription;
}

void subscription_free(struct subscription *subscription)
{
    if (subscription == NULL)
        return;
    api_task_abandon(&subscription->task);
    socket_close(&subscription->current);
    socket_close(&subscription->retiring);
    loop_forget(&subscription->retry_timer);
    loop_forget(&subscription->retire_timer);
    loop_forget(&subscription->ping_timer);
    free(subscription);
}
