/* lobby.h: the connections of all the listeners, and the bounds that they share.
 *
 * A stranger is a connection that has not yet shown valid credentials.
 *
 * - A stranger is closed after 10 s. Strangers together may hold 32 MiB.
 * - Each group of listeners has a number of places. When they are taken and someone is waiting,
 *   eviction.h chooses who makes room.
 * - A gRPC or HTTP connection with no call in progress is closed after bounds.connection_idle. Each
 *   call and every 64 KiB start that time again, so a large request may be slow, but not endless.
 * - Past bounds.buffers in all, the caller who holds the most loses its largest connection. */
#pragma once
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>

#include "broker/call.h"

struct lobby;

/* Each has its own places, so that a crowd at one keeps nobody from the others. */
enum lobby_group {
    LOBBY_WEB, /* gRPC and HTTP. */
    LOBBY_NNG,
    LOBBY_UNIX,
    LOBBY_GROUP_COUNT,
};

/* Part of a door's own record of a connection. */
struct visitor {
    struct lobby *lobby;
    struct bufferevent *socket;
    /* Must lead to visitor_leave. Never called from inside another function of this module. */
    void (*close)(void *context);
    void *context;
    enum lobby_group group;

    /* The lobby's. */
    TAILQ_ENTRY(visitor) link;
    uint64_t id;
    size_t call_count;
    size_t held_bytes;
    size_t moved_bytes;
    int64_t active_ms;
    bool may_have_ties;
    bool has_left;
    char caller[TOKEN_NAME_SIZE]; /* The first principal that it showed; empty for a stranger. */
};

/* The one that was active longest ago comes first. */
TAILQ_HEAD(visitors, visitor);

static inline bool visitor_is_known(const struct visitor *visitor)
{
    return visitor->caller[0] != '\0';
}

struct lobby *lobby_new(struct broker *broker);

/* Closes every connection. The doors are freed next, and then the lobby. */
void lobby_close(struct lobby *lobby);
void lobby_free(struct lobby *lobby);

/* Whether no connection may still have an answer on its way out. */
bool lobby_is_flushed(const struct lobby *lobby);

/* The lobby pauses the listener while its group is full. It does not own it. */
void lobby_add_listener(struct lobby *lobby, enum lobby_group which,
                        struct evconnlistener *listener);

/* Needs the first five members. What the socket's buffers hold counts from now on. */
void visitor_enter(struct visitor *visitor);

/* Its calls that have slots must have been abandoned. Others may be answered from inside this. */
void visitor_leave(struct visitor *visitor);

/* Counts other memory that is held for it, or with a negative change no longer is. */
void visitor_hold(struct visitor *visitor, ssize_t change);

/* Refuses a large answer while the bound is passed, since many can come before anyone is closed. */
int visitor_room_check(const struct visitor *visitor, const void *response, struct error *error);

/* A buffer whose content counts in that way. Free it before the visitor leaves. */
struct evbuffer *visitor_buffer_new(struct visitor *visitor);
void visitor_buffer_free(struct evbuffer *buffer);

/* Makes it known, if the credentials are valid. Call it as soon as a request shows any. */
void visitor_identify(struct visitor *visitor, const struct credentials *credentials);

/* call_begin, on this connection. */
void visitor_call(struct visitor *visitor, struct origin origin,
                  const struct credentials *credentials, const char *method, Bytes body);

/* While it has a call in progress, it is not idle. */
void visitor_begin_call(struct visitor *visitor);
void visitor_end_call(struct visitor *visitor);
