/* client.h: Sends many concurrent requests over one connection, in NNG's request/reply protocol.
 * Event-loop thread only.
 *
 * A request is never sent twice. When the connection breaks, the exchanges on it fail, and it is
 * dialled again in the background. */
#pragma once
#include "base/loop.h"
#include "proto/error.h"

struct link_client;
struct link_exchange;

/* Receives the outcome of an exchange, which has already been released. `failure` is NULL if an
 * answer came, and otherwise says why none will. `answer` is valid until the callback returns. */
typedef void link_answer_fn(void *context, const char *failure, Bytes answer);

struct link_destination {
    const char *url;
    /* This is the CA file for tls+tcp://. NULL means the authorities that the host trusts. */
    const char *ca_file;
    /* If this is true, the client waits for a broker that is not listening yet. Otherwise that is
     * the error -ECONNREFUSED. */
    bool waits_for_broker;
    /* If this is true, even the first attempt to connect is made in the background. */
    bool never_blocks;
};

int link_client_new(struct event_base *loop, const struct link_destination *destination,
                    struct link_client **ret_client, struct error *error);

/* Frees the client, and drops exchanges in progress without calling them back. Do not call this
 * from a callback. Accepts NULL. Returns false if NNG did not close the socket within 2 s. */
bool link_client_free(struct link_client *client);

/* Packs and sends the message, waiting for a connection if there is none. */
struct link_exchange *link_client_ask(struct link_client *client, const void *message,
                                      link_answer_fn *on_answer, void *context);

/* Drops an exchange without calling it back. The broker may still carry out the request. */
void link_exchange_abandon(struct link_exchange *exchange);
