/* exchange.h: An exchange is one HTTP request, from when it has all arrived until it is answered or
 * its caller disconnects. Either event frees it, with its timer, and abandons its call. */
#pragma once
#include <event2/http.h>

#include "base/memory.h"
#include "broker/listeners/common/connection_table.h"
#include "broker/rpc/broker.h"
#include "proto/codec/json.h"
#include "proto/message.h"

#define TYPE_JSON "application/json"

/* This bounds the body of a request to a Piston or SandboxFusion route. */
#define COMPAT_BODY_BYTES_MAX (64 * MIB)

/* One HTTP connection. It has at most one exchange at a time. */
struct http_connection {
    struct client client;
    struct exchange *exchange;
    size_t request_bytes; /* What evhttp has taken from the socket for the present request. */
};

struct exchange {
    struct http_connection *link;
    struct broker *broker;
    struct evhttp_request *request;
    struct arena *arena;
    const char *path; /* The request's path, with any token removed. */
    struct credentials credentials;
    struct call *call;
    struct event *timer;
    bool is_streaming;
    bool is_ending;

    void *route_state; /* What the route keeps from one request to the next, if anything. */

    /* These belong to the route's handler. */
    void (*release)(void *context);
    void *context;
};

struct exchange *exchange_new(struct broker *broker, struct http_connection *link,
                              struct evhttp_request *request);
void exchange_free(struct exchange *exchange);

/* Returns "" if the header was not sent. */
const char *exchange_header(const struct exchange *exchange, const char *name);

/* Whether Content-Type is that, with or without parameters. */
bool exchange_has_type(const struct exchange *exchange, const char *type);

Bytes exchange_body(struct exchange *exchange);
void exchange_drop_body(struct exchange *exchange);

/* Begins a call as the request's caller. The exchange may be gone when this returns. */
void exchange_call(struct exchange *exchange, struct origin origin, const char *method, Bytes body);

void exchange_add_header(struct exchange *exchange, const char *name, const char *value);

/* Adds the headers that go with an error, and returns its HTTP status. */
int exchange_note_error(struct exchange *exchange, const struct error *error);

/* Each of these answers the request and frees the exchange. The second also frees the JSON tree. */
void exchange_reply(struct exchange *exchange, int status, const char *type, Bytes body);
void exchange_reply_json(struct exchange *exchange, int status, json_t *tree);
void exchange_refuse(struct exchange *exchange, const struct error *error);

/* Sends a server-sent event, with the reply's headers before the first one. `name` may be NULL.
 * Returns whether there is room for another. If there is not, call_flow is called when there is. */
bool exchange_send_event(struct exchange *exchange, const char *name, const void *message);

/* Frees the exchange, once what has been sent has gone. */
void exchange_end_events(struct exchange *exchange);
