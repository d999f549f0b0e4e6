/* http.h: Makes HTTP requests through libcurl without blocking the event loop. It follows no
 * redirect and ignores the environment's proxies, so a request goes only where the configuration
 * says. */
#pragma once

#include <sys/types.h>

#include "base/loop.h"
#include "proto/message.h"

struct http;

/* An answer is valid until the callback returns. */
struct http_answer {
    const char *failure; /* This is NULL if the server sent a status and a body. */
    long status;
    Bytes body;
    int64_t retry_after_ms; /* This is 0 unless the server sent Retry-After. */
    const char *header;     /* This is the value of the `wanted_header`, or NULL. */
};

struct http_request {
    const char *url;
    const char *verb;   /* NULL means POST. */
    const char *type;   /* This is the content type. NULL means JSON. */
    Bytes body;         /* Its data is NULL if the request has no body. */
    const char *bearer; /* This token may be NULL. */
    /* This constant names the token's header. NULL means Authorization. */
    const char *bearer_header;
    size_t answer_bytes_max;   /* Zero means 64 KiB. */
    const char *wanted_header; /* This constant names a header of the answer. It may be NULL. */
    /* This only opens a connection to the URL's host, for http_stream_read and http_stream_write.
     * It must be the client's only request, since libcurl closes idle connections for others. */
    bool connects_only;
    /* This names who the request is for. One party may use at most a quarter of the concurrent
     * requests. */
    const char *party;
    /* The timeout starts when the request is sent, so time in the queue does not count. */
    int64_t timeout_ms;
    /* This is called once, and never from inside http_send. */
    void (*on_answer)(void *context, const struct http_answer *answer);
    void *context;
};

struct http *http_new(struct event_base *loop);

/* Both of these may be NULL, and must outlive the client. */
struct http_route {
    const char *proxy;   /* Every request goes through the proxy at this URL. */
    const char *ca_file; /* These authorities are trusted in place of the system's. */
};

void http_set_route(struct http *http, struct http_route route);

/* Frees the client, and drops requests in progress without calling them back. Accepts NULL. */
void http_free(struct http *http);

bool http_has_room(const struct http *http, const char *party, size_t request_count);

/* Sends or queues a copy of the request. */
void http_send(struct http *http, const struct http_request *request);

/* These use the connection that a request with `connects_only` opened. Reading and writing return
 * a number of bytes, -EAGAIN or -EIO. Reading returns 0 at the end, and must go on until -EAGAIN,
 * because TLS may have buffered more than the descriptor shows. */
int http_stream_fd(const struct http *http);
ssize_t http_stream_read(struct http *http, void *buffer, size_t size);
ssize_t http_stream_write(struct http *http, const void *data, size_t size);

/* Returns true at most once in ten seconds, so that a failing server does not flood the log. */
bool http_may_log_failure(struct http *http);
