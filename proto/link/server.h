/* server.h: the answering end of the NNG link. Event-loop thread only.
 *
 * It is a cooked REP socket with contexts: the only NNG pattern that never drops a message for a
 * slow peer. Exactly one context receives at a time, which keeps each peer's requests in order;
 * it is then parked with its request, and another takes its place. */
#pragma once
#include <sys/types.h>

#include "base/loop.h"
#include "proto/error.h"

struct link_server;
struct link_request;

struct link_peer {
    uint32_t id;   /* Of the connection; never 0. */
    bool is_local; /* On a Unix socket, where the kernel vouches for `uid` and `pid`. */
    uid_t uid;
    pid_t pid;
    bool is_trusted; /* What `trusts` said when it connected. */
};

struct link_handlers {
    bool (*trusts)(void *context, const struct link_peer *peer);
    /* Every request must be answered once, even if its peer has gone. `bytes` and `peer` last
     * until this returns. `crowded` means that the peer has too many requests unanswered, so this
     * one must be answered at once. */
    void (*on_request)(void *context, struct link_request *request, const struct link_peer *peer,
                       Bytes bytes, bool crowded);
    /* No request from that peer follows. */
    void (*on_hangup)(void *context, const struct link_peer *peer);
    void *context;
};

/* NNG drops a peer that sends more than `receive_bytes_max`, with no word of why. Set it well
 * above the limit that callers are told of. */
int link_server_new(struct event_base *loop, const struct link_handlers *handlers,
                    size_t receive_bytes_max, struct link_server **ret_server);

/* Gives answers a moment to leave, then closes. Unanswered requests die with it. Accepts NULL. */
void link_server_free(struct link_server *server);

/* A certificate with its chain, and its key, both as PEM. */
struct link_identity {
    const char *certificate;
    const char *key;
};

/* Only a tls+tcp:// address needs the identity. */
int link_server_listen(struct link_server *server, const char *url,
                       const struct link_identity *identity, struct error *error);

/* Sends a message and frees the request. Delivery is not promised. */
void link_request_answer(struct link_request *request, const void *message);
