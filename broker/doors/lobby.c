#include "broker/doors/lobby.h"

#include <assert.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "proto/link/address.h"

#define LISTENERS_MAX 2
#define BACKLOG 4096
#define SWEEP_MS 100
#define HEADWAY_BYTES (64 * KIB)
#define WRITE_BYTES_MAX (256 * KIB)

/* A newcomer has this long to begin a call before it can be made to give way. */
#define GRACE_MS 1000

/* NNG's connections have the numbers below. */
#define ID_MARK (UINT32_C(1) << 31)

struct lobby {
    struct broker *broker;
    struct evconnlistener *listeners[LISTENERS_MAX];
    size_t listener_count;
    TAILQ_HEAD(, visitor) visitors; /* The one that was active longest ago comes first. */
    size_t count;
    size_t held_bytes;
    uint32_t latest_id;
    struct event *sweep;
    bool is_paused;
};

static const struct bounds *bounds_of(const struct lobby *lobby)
{
    return &lobby->broker->authority.policy->bounds;
}

static void listeners_pause(struct lobby *lobby, bool is_paused)
{
    if (lobby->is_paused == is_paused)
        return;
    lobby->is_paused = is_paused;
    for (size_t i = 0; i < lobby->listener_count; i++)
        (is_paused ? evconnlistener_disable : evconnlistener_enable)(lobby->listeners[i]);
}

static void idlers_close(struct lobby *lobby)
{
    const struct bounds *bounds = bounds_of(lobby);
    int64_t now_ms = clock_steady_ms();
    struct visitor *next;

    for (struct visitor *visitor = TAILQ_FIRST(&lobby->visitors); visitor != NULL; visitor = next) {
        int64_t allowed_ms = (int64_t)bounds->connection_idle_ms;

        if (lobby->count >= bounds->connections)
            allowed_ms = MIN(allowed_ms, GRACE_MS);
        if (now_ms - visitor->active_ms < allowed_ms)
            return;
        next = TAILQ_NEXT(visitor, link);
        if (visitor->call_count == 0)
            visitor->close(visitor->context);
    }
}

static bool strangers_hold_much(const struct lobby *lobby)
{
    const struct visitor *visitor;
    size_t total = 0;

    TAILQ_FOREACH (visitor, &lobby->visitors, link)
        total += visitor->is_known ? 0 : visitor->held_bytes;
    return total > bounds_of(lobby)->buffer_bytes / 2;
}

static void largest_close(struct lobby *lobby)
{
    bool spares_known = strangers_hold_much(lobby);
    struct visitor *largest = NULL;
    struct visitor *visitor;

    TAILQ_FOREACH (visitor, &lobby->visitors, link)
        if (!(spares_known && visitor->is_known) &&
            (largest == NULL || visitor->held_bytes > largest->held_bytes))
            largest = visitor;
    assert(largest != NULL);
    log_line("Closing a connection that holds %zu MiB, since bounds.buffers is reached.",
             largest->held_bytes / MIB);
    largest->close(largest->context);
}

static void on_sweep(int fd, short what, void *context)
{
    struct lobby *lobby = context;

    idlers_close(lobby);
    while (lobby->held_bytes > bounds_of(lobby)->buffer_bytes)
        largest_close(lobby);
    listeners_pause(lobby, lobby->count >= bounds_of(lobby)->connections);
    if (lobby->count > 0)
        timer_start(lobby->sweep, SWEEP_MS);
}

struct lobby *lobby_new(struct broker *broker)
{
    struct lobby *lobby = memory_new(sizeof(*lobby));

    lobby->broker = broker;
    lobby->sweep = timer_new(broker->loop, on_sweep, lobby);
    TAILQ_INIT(&lobby->visitors);
    return lobby;
}

void lobby_close(struct lobby *lobby)
{
    lobby->listener_count = 0;
    while (!TAILQ_EMPTY(&lobby->visitors))
        TAILQ_FIRST(&lobby->visitors)->close(TAILQ_FIRST(&lobby->visitors)->context);
}

void lobby_free(struct lobby *lobby)
{
    loop_forget(&lobby->sweep);
    free(lobby);
}

bool lobby_is_empty(const struct lobby *lobby)
{
    return lobby->count == 0;
}

static void on_accept_pause_over(int fd, short what, void *listener)
{
    evconnlistener_enable(listener);
}

/* With no descriptors left, the socket stays ready and the loop would spin. */
static void on_accept_failed(struct evconnlistener *listener, void *context)
{
    log_line("A connection could not be accepted: %s.", strerror(errno));
    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, on_accept_pause_over,
                    listener, &(struct timeval){.tv_sec = 1});
}

/* Connections inherit these. A host that vanishes is noticed in about a minute. */
static void options_set(int fd)
{
    static const int options[][2] = {
        {TCP_NODELAY, 1}, {TCP_KEEPIDLE, 30}, {TCP_KEEPINTVL, 10}, {TCP_KEEPCNT, 3}};

    for (size_t i = 0; i < COUNT_OF(options); i++)
        (void)setsockopt(fd, IPPROTO_TCP, options[i][0], &options[i][1], sizeof(int));
}

int lobby_listen(struct lobby *lobby, const char *place, struct evconnlistener **ret_listener,
                 struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *host = address_host(address_of_place(place, arena), arena);
    struct addrinfo wanted = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;

    int failure =
        getaddrinfo(text_is_empty(host) ? NULL : host, strrchr(place, ':') + 1, &wanted, &found);
    if (failure != 0)
        return error_set(error, ERROR_LISTEN_FAILED, place, gai_strerror(failure));

    struct evconnlistener *listener =
        evconnlistener_new_bind(lobby->broker->loop, NULL, NULL,
                                LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                BACKLOG, found->ai_addr, (int)found->ai_addrlen);
    failure = errno;
    freeaddrinfo(found);
    if (listener == NULL)
        return error_set(error, ERROR_LISTEN_FAILED, place, strerror(failure));

    assert(lobby->listener_count < LISTENERS_MAX);
    options_set(evconnlistener_get_fd(listener));
    evconnlistener_set_error_cb(listener, on_accept_failed);
    *ret_listener = lobby->listeners[lobby->listener_count++] = listener;
    return 0;
}

static void activity_note(struct visitor *visitor)
{
    visitor->active_ms = clock_steady_ms();
    visitor->moved_bytes = 0;
    TAILQ_REMOVE(&visitor->lobby->visitors, visitor, link);
    TAILQ_INSERT_TAIL(&visitor->lobby->visitors, visitor, link);
}

void visitor_hold(struct visitor *visitor, ssize_t change)
{
    struct lobby *lobby = visitor->lobby;

    visitor->held_bytes += (size_t)change;
    lobby->held_bytes += (size_t)change;
    if (change > 0 && lobby->held_bytes > bounds_of(lobby)->buffer_bytes)
        event_active(lobby->sweep, EV_TIMEOUT, 0);
}

int visitor_room_check(const struct visitor *visitor, const void *response, struct error *error)
{
    const struct lobby *lobby = visitor->lobby;

    if (lobby->held_bytes <= bounds_of(lobby)->buffer_bytes ||
        message_size(response) < WRITE_BYTES_MAX)
        return 0;
    return error_set(error, ERROR_OVERLOADED, "buffers");
}

static void on_buffer_change(struct evbuffer *buffer, const struct evbuffer_cb_info *change,
                             void *visitor)
{
    visitor_hold(visitor, (ssize_t)change->n_added - (ssize_t)change->n_deleted);
}

static void on_socket_change(struct evbuffer *buffer, const struct evbuffer_cb_info *change,
                             void *context)
{
    struct visitor *visitor = context;

    on_buffer_change(buffer, change, visitor);
    visitor->moved_bytes +=
        buffer == bufferevent_get_input(visitor->socket) ? change->n_added : change->n_deleted;
    if (visitor->moved_bytes >= HEADWAY_BYTES)
        activity_note(visitor);
}

void visitor_enter(struct visitor *visitor)
{
    struct lobby *lobby = visitor->lobby;

    visitor->id = ++lobby->latest_id | ID_MARK;
    visitor->active_ms = clock_steady_ms();
    TAILQ_INSERT_TAIL(&lobby->visitors, visitor, link);
    bufferevent_set_max_single_write(visitor->socket, WRITE_BYTES_MAX);
    evbuffer_add_cb(bufferevent_get_input(visitor->socket), on_socket_change, visitor);
    evbuffer_add_cb(bufferevent_get_output(visitor->socket), on_socket_change, visitor);
    if (lobby->count++ == 0)
        timer_start(lobby->sweep, SWEEP_MS);
    listeners_pause(lobby, lobby->count >= bounds_of(lobby)->connections);
}

void visitor_leave(struct visitor *visitor)
{
    struct lobby *lobby = visitor->lobby;

    evbuffer_remove_cb(bufferevent_get_input(visitor->socket), on_socket_change, visitor);
    evbuffer_remove_cb(bufferevent_get_output(visitor->socket), on_socket_change, visitor);
    TAILQ_REMOVE(&lobby->visitors, visitor, link);
    lobby->held_bytes -= visitor->held_bytes;
    lobby->count--;
    listeners_pause(lobby, lobby->count >= bounds_of(lobby)->connections);
    if (visitor->may_have_ties && !lobby->broker->is_closing)
        calls_hang_up(lobby->broker, visitor->id, false);
}

struct evbuffer *visitor_buffer_new(struct visitor *visitor)
{
    struct evbuffer *buffer = memory_require(evbuffer_new());

    evbuffer_add_cb(buffer, on_buffer_change, visitor);
    return buffer;
}

void visitor_buffer_free(struct evbuffer *buffer)
{
    evbuffer_drain(buffer, evbuffer_get_length(buffer));
    evbuffer_free(buffer);
}

/* A hang-up looks at every job, which a caller with a connection for each call must not cost. */
static bool call_can_leave_ties(const char *method)
{
    struct error unused;
    enum call_id id;

    return call_id_find(method, &id, &unused) == 0 &&
           (id == CALL_SUBMIT || id == CALL_READ || id == CALL_WRITE || id == CALL_CONNECT ||
            id >= CALL_REGISTER);
}

static bool credentials_hold(const struct broker *broker, const struct credentials *credentials)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbPrincipal *principal = NULL;
    struct error unused;

    return identity_establish(broker->authority.keyring, "", credentials, arena, &principal,
                              &unused) == 0;
}

void visitor_call(struct visitor *visitor, struct origin origin,
                  const struct credentials *credentials, const char *method, Bytes body)
{
    origin.connection = visitor->id;
    visitor->is_known = visitor->is_known || credentials_hold(visitor->lobby->broker, credentials);
    visitor->may_have_ties |= call_can_leave_ties(method);
    call_begin(visitor->lobby->broker, &origin, credentials, method, body);
}

void visitor_begin_call(struct visitor *visitor)
{
    visitor->call_count++;
}

void visitor_end_call(struct visitor *visitor)
{
    visitor->call_count--;
    if (visitor->is_known)
        activity_note(visitor);
}
