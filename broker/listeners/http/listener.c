#include "broker/listeners/http/listener.h"

#include <stdio.h>
#include <sys/param.h>

#include "broker/listeners/compat/versions.h"
#include "broker/listeners/exchange/exchange.h"
#include "broker/listeners/http/routes.h"

#define HEADER_BYTES_MAX (16 * KIB)
#define LINK_KEY_SIZE 24

struct http_listener {
    struct broker *broker;
    struct connection_table *table;
    const struct tls *tls;
    struct evhttp *server;
    struct index links; /* Indexed by the addresses of their evhttp connections. */
    struct route_caches caches;
};

struct http_link {
    struct http_connection base;
    char key[LINK_KEY_SIZE];
    struct http_listener *listener;
    struct event *greeting;
    struct evhttp_connection *connection; /* NULL until on_greeting has run. */
};

/* evhttp shows us a request only when its whole body has come, but an anonymous connection may hold
 * little memory. So we look for a token anywhere in the raw headers. A valid one only gives the
 * connection a larger memory budget. The call is still authenticated later. */
static void head_identify(struct http_link *link, struct evbuffer *input)
{
    const PbListen *listen = link->listener->broker->core.authority.policy->config->listen;
    struct evbuffer_ptr end = {.pos = -1};
    char token[SECRET_SIZE] = "";

    evbuffer_ptr_set(input, &end, MIN(evbuffer_get_length(input), HEADER_BYTES_MAX),
                     EVBUFFER_PTR_SET);

    struct evbuffer_ptr found =
        evbuffer_search_range(input, SECRET_PREFIX, strlen(SECRET_PREFIX), NULL, &end);
    if (found.pos >= 0)
        evbuffer_copyout_from(input, &found, token, sizeof(token) - 1);
    client_identify(&link->base.client, &(struct credentials){token});
    /* If the listener needs no token, a connection is identified once it has sent more than
     * headers. */
    if (link->base.client.held_bytes > HEADER_BYTES_MAX)
        client_identify(&link->base.client,
                        &(struct credentials){.fixed_name = listen->http_principal});
}

/* evhttp moves what it has read to the request, where it still takes memory. */
static void on_input_change(struct evbuffer *input, const struct evbuffer_cb_info *change,
                            void *context)
{
    struct http_link *link = context;

    if (change->n_added > 0 && !client_is_known(&link->base.client))
        head_identify(link, input);
    link->base.request_bytes += change->n_deleted;
    client_hold(&link->base.client, (ssize_t)change->n_deleted);
}

static void link_free(struct http_link *link)
{
    struct exchange *exchange = link->base.exchange;

    if (exchange != NULL) {
        struct evhttp_request *request = exchange->request;

        exchange_free(exchange);
        /* When a connection breaks, evhttp leaves its unanswered request to us. */
        if (evhttp_request_get_connection(request) == NULL)
            evhttp_request_free(request);
    }
    evbuffer_remove_cb(bufferevent_get_input(link->base.client.socket), on_input_change, link);
    client_leave(&link->base.client);
    bufferevent_decref(link->base.client.socket);
    loop_forget(&link->greeting);
    if (link->connection != NULL)
        index_remove(&link->listener->links, link->key);
    free(link);
}

static void on_closed(struct evhttp_connection *connection, void *link)
{
    link_free(link);
}

static void on_evicted(void *context)
{
    struct http_link *link = context;

    if (link->connection != NULL)
        evhttp_connection_free(link->connection);
    else
        link_free(link);
}

static char *key_of(const struct evhttp_connection *connection, char key[LINK_KEY_SIZE])
{
    snprintf(key, LINK_KEY_SIZE, "%p", (const void *)connection);
    return key;
}

/* evhttp has no callback for a new connection. By the time this runs, it has stored the connection
 * as the socket's callback context, where we find it. */
static void on_greeting(int fd, short what, void *context)
{
    struct http_link *link = context;
    void *connection = NULL;

    bufferevent_getcb(link->base.client.socket, NULL, NULL, NULL, &connection);
    if (connection == NULL) {
        link_free(link);
        return;
    }
    link->connection = connection;
    index_add(&link->listener->links, key_of(connection, link->key), link);
    evhttp_connection_set_closecb(connection, on_closed, link);
}

static struct bufferevent *on_accepted(struct event_base *loop, void *context)
{
    struct http_listener *listener = context;
    struct http_link *link = memory_new(sizeof(*link));
    struct bufferevent *socket = tls_accept(listener->tls, loop, -1, "http/1.1");

    link->listener = listener;
    link->base.client = (struct client){listener->table, socket, on_evicted, link};
    link->greeting = timer_new(loop, on_greeting, link);
    event_active(link->greeting, EV_TIMEOUT, 0);
    bufferevent_incref(socket);
    client_enter(&link->base.client);
    evbuffer_add_cb(bufferevent_get_input(socket), on_input_change, link);
    return socket;
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct http_listener *listener = context;
    char key[LINK_KEY_SIZE];
    struct http_link *link =
        index_find(&listener->links, key_of(evhttp_request_get_connection(request), key));

    if (link != NULL)
        routes_serve(exchange_new(listener->broker, &link->base, request), &listener->caches);
    else
        evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
}

struct http_listener *http_listener_new(struct broker *broker, struct connection_table *table,
                                        const struct tls *tls, struct evconnlistener *acceptor)
{
    struct http_listener *listener = memory_new(sizeof(*listener));
    struct evhttp *server = memory_require(evhttp_new(broker->core.loop));

    *listener =
        (struct http_listener){broker, table, tls, server, .caches.versions = versions_new()};
    evhttp_set_max_headers_size(server, HEADER_BYTES_MAX);
    evhttp_set_max_body_size(server, CALL_READ_BYTES_MAX);
    evhttp_set_allowed_methods(server, EVHTTP_REQ_GET | EVHTTP_REQ_POST | EVHTTP_REQ_HEAD |
                                           EVHTTP_REQ_PUT | EVHTTP_REQ_DELETE | EVHTTP_REQ_OPTIONS |
                                           EVHTTP_REQ_PATCH);
    evhttp_set_bevcb(server, on_accepted, listener);
    evhttp_set_gencb(server, on_request, listener);
    memory_require(evhttp_bind_listener(server, acceptor));
    return listener;
}

void http_listener_free(struct http_listener *listener)
{
    if (listener == NULL)
        return;
    evhttp_free(listener->server);
    versions_free(listener->caches.versions);
    free(listener->caches.openapi);
    free(listener);
}
