/* websocket.h: Is the client of one WebSocket. libcurl connects it, through TLS and a proxy, and
 * wslay speaks its frames. It pings a silent server, and closes if that stays silent. */
#pragma once
#include "proto/web/http.h"

struct websocket;

struct websocket_handlers {
    void (*on_open)(void *context);
    /* A message has at most 1 MiB, and is valid until this returns. */
    void (*on_message)(void *context, Bytes message);
    /* This is called once. It is the only handler that may free the WebSocket. */
    void (*on_close)(void *context, const char *reason);
    void *context;
};

/* Starts to connect to a ws:// or wss:// URL. It calls no handler before it returns. */
struct websocket *websocket_new(struct event_base *loop, const char *url, struct http_route route,
                                const struct websocket_handlers *handlers);

/* Tells the server that it is closing, and calls no handler. Accepts NULL. */
void websocket_free(struct websocket *websocket);

/* Queues a copy of the message, if the WebSocket is open. It closes if 4 MiB are waiting. */
void websocket_send(struct websocket *websocket, Bytes message, bool is_binary);
