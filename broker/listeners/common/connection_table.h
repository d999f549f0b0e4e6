/* connection_table.h: Tracks the connections of all the listeners, and holds them to the bounds
 * that they share.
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

#include "authz/identity.h"
#include "broker/rpc/call.h"

struct connection_table;

/* Each has its own places, so that a crowd at one keeps nobody from the others. */
enum connection_table_group {
    CONNECTION_TABLE_WEB, /* gRPC and HTTP. */
    CONNECTION_TABLE_NNG,
    CONNECTION_TABLE_UNIX,
    CONNECTION_TABLE_GROUP_COUNT,
};

/* Part of a listener's own record of a connection. */
struct client {
    struct connection_table *table;
    struct bufferevent *socket;
    /* Must lead to client_leave. Never called from inside another function of this module. */
    void (*close)(void *context);
    void *context;
    enum connection_table_group group;

    /* The connection table's. */
    TAILQ_ENTRY(client) link;
    uint64_t id;
    size_t call_count;
    size_t held_bytes;
    size_t moved_bytes;
    int64_t active_ms;
    bool needs_hang_up;
    bool has_left;
    char caller[TOKEN_NAME_SIZE]; /* The first principal that it showed; empty for a stranger. */
};

/* The one that was active longest ago comes first. */
TAILQ_HEAD(clients, client);

static inline bool client_is_known(const struct client *client)
{
    return client->caller[0] != '\0';
}

struct connection_table *connection_table_new(struct broker *broker);

/* Closes every connection. The listeners are freed next, and then the connection table. */
void connection_table_close(struct connection_table *table);
void connection_table_free(struct connection_table *table);

/* Whether no connection may still have an answer on its way out. */
bool connection_table_is_flushed(const struct connection_table *table);

/* The connection table pauses the listener while its group is full. It does not own it. */
void connection_table_add_acceptor(struct connection_table *table,
                                   enum connection_table_group which,
                                   struct evconnlistener *acceptor);

/* Needs the first five members. What the socket's buffers hold counts from now on. */
void client_enter(struct client *client);

/* Its calls that have slots must have been abandoned. Others may be answered from inside this. */
void client_leave(struct client *client);

/* Counts other memory that is held for it, or with a negative change no longer is. */
void client_hold(struct client *client, ssize_t change);

/* Refuses a large answer while the bound is passed, since many can come before anyone is closed. */
int client_room_check(const struct client *client, const void *response, struct error *error);

/* A buffer whose content counts in that way. Free it before the connection leaves. */
struct evbuffer *client_buffer_new(struct client *client);
void client_buffer_free(struct evbuffer *buffer);

/* Makes it known, if the credentials are valid. Call it as soon as a request shows any. */
void client_identify(struct client *client, const struct credentials *credentials);

/* call_begin, on this connection. */
void client_call(struct client *client, struct origin origin, const struct credentials *credentials,
                 const char *method, Bytes body);

/* While it has a call in progress, it is not idle. */
void client_begin_call(struct client *client);
void client_end_call(struct client *client);
