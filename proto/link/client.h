/* client.h: Sends requests over one NNG connection, many at a time. Event-loop thread only.
 *
 * It is a REQ socket with resending off, because NNG's own resend would run a job twice. A broken
 * connection fails the exchanges that were on it, and is dialled again in the background. */
#pragma once
#include "base/loop.h"
#include "proto/error.h"

struct link_client;
struct link_exchange;

/* `failure` is NULL if an answer came, else the reason why none will. `answer` lasts until this
 * returns. The exchange is already gone. */
typedef void link_answer_fn(void *context, const char *failure, Bytes answer);

struct link_destination {
    const char *url;
    const char *ca_file; /* For tls+tcp://. NULL for the authorities that the host trusts. */
    /* A broker that is not there yet is waited for. Else it is an error, which is -ECONNREFUSED if
     * nothing listens there. */
    bool is_patient;
    bool never_blocks; /* Even the first try is made in the background. */
};

int link_client_new(struct event_base *loop, const struct link_destination *destination,
                    struct link_client **ret_client, struct error *error);

/* Exchanges in progress are dropped without a callback. Not from a callback. Accepts NULL. Returns
 * false if NNG did not close the socket within 2 s. */
bool link_client_free(struct link_client *client);

/* Packs and sends the message, waiting for a connection if there is none. */
struct link_exchange *link_client_ask(struct link_client *client, const void *message,
                                      link_answer_fn *on_answer, void *context);

/* There will be no callback. The request may still be carried out. */
void link_exchange_abandon(struct link_exchange *exchange);
