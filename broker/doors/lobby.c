#include "broker/doors/lobby.h"

#include <assert.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "broker/doors/eviction.h"

#define LISTENERS_MAX 2
#define NNG_PLACES 8192
/* The descriptors that connections may not take. */
#define FILES_RESERVED 128
#define SWEEP_MS 100
#define COMPLAINT_INTERVAL_MS 10000
#define HEADWAY_BYTES (64 * KIB)
#define WRITE_BYTES_MAX (256 * KIB)
#define STRANGER_MS 10000
#define STRANGERS_BYTES_MAX (32 * MIB)

struct group {
    struct evconnlistener *listeners[LISTENERS_MAX];
    size_t listener_count;
    struct visitors visitors;
    size_t count;
    bool is_paused;
    int64_t quiet_until_ms;
};

struct lobby {
    struct broker *broker;
    struct group groups[LOBBY_GROUP_COUNT];
    size_t files_max;
    size_t held_bytes;
    size_t strangers_bytes;
    uint64_t latest_id;
    struct event *sweep;
};

static const struct bounds *bounds_of(const struct lobby *lobby)
{
    return &lobby->broker->authority.policy->bounds;
}

/* The groups that have a listener share the limit on open files equally. */
static size_t group_places(const struct lobby *lobby, enum lobby_group which)
{
    size_t open_count = 0;

    for (size_t i = 0; i < LOBBY_GROUP_COUNT; i++)
        open_count += lobby->groups[i].listener_count > 0;
    return MIN(which == LOBBY_WEB ? bounds_of(lobby)->connections : NNG_PLACES,
               lobby->files_max / MAX(open_count, 1));
}

static void group_pause_if_full(struct lobby *lobby, enum lobby_group which)
{
    struct group *group = &lobby->groups[which];
    bool is_full = group->count >= group_places(lobby, which);

    if (TAKE(group->is_paused, is_full) == is_full)
        return;
    for (size_t i = 0; i < group->listener_count; i++)
        (is_full ? evconnlistener_disable : evconnlistener_enable)(group->listeners[i]);
}

static bool group_has_newcomer(const struct group *group)
{
    for (size_t i = 0; i < group->listener_count; i++)
        if (fd_await_readable(evconnlistener_get_fd(group->listeners[i]), 0))
            return true;
    return false;
}

static void group_make_room(struct lobby *lobby, enum lobby_group which)
{
    static const char *const names[] = {"gRPC and HTTP", "NNG", "the Unix socket"};
    struct group *group = &lobby->groups[which];
    size_t places = group_places(lobby, which);

    if (group->count < places || !group_has_newcomer(group))
        return;
    if (clock_steady_ms() >= group->quiet_until_ms) {
        log_line("All %zu connections for %s are taken. Those with no token give way first.",
                 places, names[which]);
        group->quiet_until_ms = clock_steady_ms() + COMPLAINT_INTERVAL_MS;
    }
    eviction_make_room(&group->visitors, places);
}

static void group_close_overdue(struct lobby *lobby, enum lobby_group which)
{
    int64_t idle_ms = (int64_t)bounds_of(lobby)->connection_idle_ms;
    int64_t stranger_ms = MIN(idle_ms, STRANGER_MS);
    int64_t now_ms = clock_steady_ms();
    struct visitor *next;

    for (struct visitor *visitor = TAILQ_FIRST(&lobby->groups[which].visitors);
         visitor != NULL && now_ms - visitor->active_ms >= stranger_ms; visitor = next) {
        next = TAILQ_NEXT(visitor, link);
        if (!visitor_is_known(visitor) || (which == LOBBY_WEB && visitor->call_count == 0 &&
                                           now_ms - visitor->active_ms >= idle_ms))
            visitor->close(visitor->context);
    }
}

static bool strangers_hold_too_much(const struct lobby *lobby)
{
    return lobby->strangers_bytes > MIN(bounds_of(lobby)->buffer_bytes / 2, STRANGERS_BYTES_MAX);
}

static bool memory_is_exceeded(const struct lobby *lobby)
{
    return lobby->held_bytes > bounds_of(lobby)->buffer_bytes || strangers_hold_too_much(lobby);
}

static void largest_close(struct lobby *lobby)
{
    bool only_strangers = strangers_hold_too_much(lobby);
    struct visitors *groups[LOBBY_GROUP_COUNT];

    for (size_t i = 0; i < LOBBY_GROUP_COUNT; i++)
        groups[i] = &lobby->groups[i].visitors;

    struct visitor *largest = eviction_find_largest(groups, only_strangers);
    assert(largest != NULL);

    struct group *group = &lobby->groups[largest->group];
    if (!only_strangers || clock_steady_ms() >= group->quiet_until_ms) {
        log_line("Closing a connection that holds %zu KiB, since %sbounds.buffers is reached.",
                 largest->held_bytes / KIB, only_strangers ? "the strangers' part of " : "");
        group->quiet_until_ms = clock_steady_ms() + COMPLAINT_INTERVAL_MS;
    }
    largest->close(largest->context);
}

static void on_sweep(int fd, short what, void *context)
{
    struct lobby *lobby = context;

    while (memory_is_exceeded(lobby))
        largest_close(lobby);
    for (enum lobby_group which = 0; which < LOBBY_GROUP_COUNT; which++) {
        group_close_overdue(lobby, which);
        group_make_room(lobby, which);
        group_pause_if_full(lobby, which);
        if (lobby->groups[which].count > 0)
            timer_start(lobby->sweep, SWEEP_MS);
    }
}

struct lobby *lobby_new(struct broker *broker)
{
    struct lobby *lobby = memory_new(sizeof(*lobby));
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);
    lobby->broker = broker;
    lobby->files_max = MAX(files.rlim_cur, (rlim_t)2 * FILES_RESERVED) - FILES_RESERVED;
    lobby->sweep = timer_new(broker->loop, on_sweep, lobby);
    for (size_t i = 0; i < LOBBY_GROUP_COUNT; i++)
        TAILQ_INIT(&lobby->groups[i].visitors);
    return lobby;
}

void lobby_close(struct lobby *lobby)
{
    for (struct group *group = lobby->groups; group < lobby->groups + LOBBY_GROUP_COUNT; group++) {
        group->listener_count = 0;
        while (!TAILQ_EMPTY(&group->visitors))
            TAILQ_FIRST(&group->visitors)->close(TAILQ_FIRST(&group->visitors)->context);
    }
}

void lobby_free(struct lobby *lobby)
{
    loop_forget(&lobby->sweep);
    free(lobby);
}

/* gRPC and HTTP have buffers of their own, which the lobby does not see. */
bool lobby_is_flushed(const struct lobby *lobby)
{
    return lobby->groups[LOBBY_WEB].count == 0 && lobby->held_bytes == 0;
}

void lobby_add_listener(struct lobby *lobby, enum lobby_group which,
                        struct evconnlistener *listener)
{
    struct group *group = &lobby->groups[which];

    assert(group->listener_count < LISTENERS_MAX);
    group->listeners[group->listener_count++] = listener;
}

/* A stranger's deadline never moves. */
static void activity_note(struct visitor *visitor)
{
    struct visitors *visitors = &visitor->lobby->groups[visitor->group].visitors;

    if (!visitor_is_known(visitor) || visitor->has_left)
        return;
    visitor->active_ms = clock_steady_ms();
    visitor->moved_bytes = 0;
    TAILQ_REMOVE(visitors, visitor, link);
    TAILQ_INSERT_TAIL(visitors, visitor, link);
}

void visitor_hold(struct visitor *visitor, ssize_t change)
{
    struct lobby *lobby = visitor->lobby;

    visitor->held_bytes += (size_t)change;
    lobby->held_bytes += (size_t)change;
    if (!visitor_is_known(visitor))
        lobby->strangers_bytes += (size_t)change;
    if (change > 0 && memory_is_exceeded(lobby))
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

    visitor->id = ++lobby->latest_id;
    visitor->active_ms = clock_steady_ms();
    TAILQ_INSERT_TAIL(&lobby->groups[visitor->group].visitors, visitor, link);
    bufferevent_set_max_single_write(visitor->socket, WRITE_BYTES_MAX);
    evbuffer_add_cb(bufferevent_get_input(visitor->socket), on_socket_change, visitor);
    evbuffer_add_cb(bufferevent_get_output(visitor->socket), on_socket_change, visitor);
    if (lobby->groups[visitor->group].count++ == 0)
        timer_start(lobby->sweep, 0);
    group_pause_if_full(lobby, visitor->group);
}

void visitor_leave(struct visitor *visitor)
{
    struct lobby *lobby = visitor->lobby;

    evbuffer_remove_cb(bufferevent_get_input(visitor->socket), on_socket_change, visitor);
    evbuffer_remove_cb(bufferevent_get_output(visitor->socket), on_socket_change, visitor);
    TAILQ_REMOVE(&lobby->groups[visitor->group].visitors, visitor, link);
    visitor_hold(visitor, -(ssize_t)visitor->held_bytes);
    visitor->has_left = true;
    lobby->groups[visitor->group].count--;
    group_pause_if_full(lobby, visitor->group);
    if (visitor->may_have_ties && !lobby->broker->is_closing)
        calls_hang_up(lobby->broker, visitor->id, visitor->group == LOBBY_UNIX);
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

void visitor_identify(struct visitor *visitor, const struct credentials *credentials)
{
    if (visitor_is_known(visitor))
        return;

    AUTO_ARENA struct arena *arena = arena_new();
    const struct broker *broker = visitor->lobby->broker;
    PbPrincipal *principal = NULL;
    struct error unused;

    if (identity_establish(broker->authority.keyring, broker->owner_name, credentials, arena,
                           &principal, &unused) < 0)
        return;
    text_copy(visitor->caller, sizeof(visitor->caller), principal->name);
    visitor->lobby->strangers_bytes -= visitor->held_bytes;
}

void visitor_call(struct visitor *visitor, struct origin origin,
                  const struct credentials *credentials, const char *method, Bytes body)
{
    origin.connection = visitor->id;
    visitor_identify(visitor, credentials);
    /* Only a hang-up ends the calls that have no slot. */
    visitor->may_have_ties |=
        visitor_is_known(visitor) && (origin.slot == NULL || call_can_leave_ties(method));
    call_begin(visitor->lobby->broker, &origin, credentials, method, body);
}

void visitor_begin_call(struct visitor *visitor)
{
    visitor->call_count++;
}

void visitor_end_call(struct visitor *visitor)
{
    visitor->call_count--;
    activity_note(visitor);
}
