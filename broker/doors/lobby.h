/* lobby.h: the connections of the gRPC and HTTP doors, and the bounds that they share.
 *
 * - At bounds.connections, the longest idle one makes room. If none is idle, newcomers wait.
 * - One with no call in progress is closed after bounds.connection_idle. Every 64 KiB that it
 *   moves starts that time again, so a large request may be slow, but not endless.
 *   Calls start it again only for a caller who is known.
 * - Past bounds.buffers in all, the one that holds the most is closed. While strangers hold half of
 *   that, it is one of them. */
#pragma once
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>

#include "broker/call.h"

struct lobby;

/* Part of a door's own record of a connection. */
struct visitor {
    struct lobby *lobby;
    struct bufferevent *socket;
    /* Must lead to visitor_leave. Never called from inside another function of this module. */
    void (*close)(void *context);
    void *context;

    /* The lobby's. */
    TAILQ_ENTRY(visitor) link;
    uint32_t id;
    size_t call_count;
    size_t held_bytes;
    size_t moved_bytes;
    int64_t active_ms;
    bool may_have_ties;
    bool is_known; /* It has shown valid credentials. */
};

struct lobby *lobby_new(struct broker *broker);

/* Closes every connection. The doors are freed next, and then the lobby. */
void lobby_close(struct lobby *lobby);
void lobby_free(struct lobby *lobby);

bool lobby_is_empty(const struct lobby *lobby);

/* Binds HOST:PORT. The caller owns the listener, and gives it its callback. */
int lobby_listen(struct lobby *lobby, const char *place, struct evconnlistener **ret_listener,
                 struct error *error);

/* Needs the first four members. What the socket's buffers hold counts from now on. */
void visitor_enter(struct visitor *visitor);

/* Its calls must have been abandoned. */
void visitor_leave(struct visitor *visitor);

/* Counts other memory that is held for it, or with a negative change no longer is. */
void visitor_hold(struct visitor *visitor, ssize_t change);

/* Refuses a large answer while the bound is passed, since many can come before anyone is closed. */
int visitor_room_check(const struct visitor *visitor, const void *response, struct error *error);

/* A buffer whose content counts in that way. Free it before the visitor leaves. */
struct evbuffer *visitor_buffer_new(struct visitor *visitor);
void visitor_buffer_free(struct evbuffer *buffer);

/* call_begin, on this connection. */
void visitor_call(struct visitor *visitor, struct origin origin,
                  const struct credentials *credentials, const char *method, Bytes body);

/* While it has a call in progress, it is not idle. */
void visitor_begin_call(struct visitor *visitor);
void visitor_end_call(struct visitor *visitor);
