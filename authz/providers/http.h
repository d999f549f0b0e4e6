/* http.h: posts JSON through libcurl without blocking the event loop. It follows no redirect and
 * uses no proxy, so a question goes only where the configuration says. */
#pragma once

#include "base/loop.h"
#include "proto/message.h"

struct http;

/* It lasts until the callback returns. */
struct http_answer {
    const char *failure; /* NULL if there is a status and a body. */
    long status;
    Bytes body;
};

struct http_request {
    const char *url;
    const char *json;
    const char *party; /* No one party gets more than a quarter of the places. */
    int64_t
        timeout_ms; /* From when it is sent; waiting behind our other requests is not counted. */
    /* Called once, and never from inside http_post. */
    void (*on_answer)(void *context, const struct http_answer *answer);
    void *context;
};

struct http *http_new(struct event_base *loop);

/* Requests on their way are dropped without a callback. Accepts NULL. */
void http_free(struct http *http);

bool http_has_room(const struct http *http, const char *party, size_t request_count);

/* Copies the request. */
void http_post(struct http *http, const struct http_request *request);

/* True at most every ten seconds, so that a failing server does not flood the log. */
bool http_may_complain(struct http *http);
