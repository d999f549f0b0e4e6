/* http.h: Makes HTTP requests through libcurl without blocking the event loop. It follows no
 * redirect and uses no proxy, so a request goes only where the configuration says. */
#pragma once

#include "base/loop.h"
#include "proto/message.h"

struct http;

/* It lasts until the callback returns. */
struct http_answer {
    const char *failure; /* NULL if there is a status and a body. */
    long status;
    Bytes body;
    int64_t retry_after_ms; /* 0 unless the server said. */
};

struct http_request {
    const char *url;
    const char *verb;          /* NULL for POST. */
    const char *type;          /* NULL for JSON. */
    Bytes body;                /* With no data for a request that has none. */
    const char *bearer;        /* May be NULL. */
    const char *bearer_header; /* A constant that names its header; NULL for Authorization. */
    size_t answer_bytes_max;   /* 0 for 64 KiB. */
    const char *party;         /* No one party gets more than a quarter of the places. */
    int64_t
        timeout_ms; /* From when it is sent; waiting behind our other requests is not counted. */
    /* Called once, and never from inside http_send. */
    void (*on_answer)(void *context, const struct http_answer *answer);
    void *context;
};

struct http *http_new(struct event_base *loop);

/* Requests on their way are dropped without a callback. Accepts NULL. */
void http_free(struct http *http);

bool http_has_room(const struct http *http, const char *party, size_t request_count);

/* Copies the request. */
void http_send(struct http *http, const struct http_request *request);

/* True at most every ten seconds, so that a failing server does not flood the log. */
bool http_may_complain(struct http *http);
