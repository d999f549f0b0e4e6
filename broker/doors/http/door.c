#include <stdio.h>
#include <sys/param.h>

#include "broker/doors/foreign/versions.h"
#include "broker/doors/http/exchange.h"
#include "broker/doors/http/routes.h"

#define HEADER_BYTES_MAX (16 * KIB)

/* evhttp shows a request only when its body has come, but a stranger may hold little. So a token is
 * looked for in the head, wherever it stands. This only moves the connection to another budget. */
static void head_identify(struct http_link *link, struct evbuffer *input)
{
    const PbListen *listen = link->door->broker->authority.policy->config->listen;
    struct evbuffer_ptr end = {.pos = -1};
    char token[SECRET_SIZE] = "";

    evbuffer_ptr_set(input, &end, MIN(evbuffer_get_length(input), HEADER_BYTES_MAX),
                     EVBUFFER_PTR_SET);

    struct evbuffer_ptr found =
        evbuffer_search_range(input, SECRET_PREFIX, strlen(SECRET_PREFIX), NULL, &end);
    if (found.pos >= 0)
        evbuffer_copyout_from(input, &found, token, sizeof(token) - 1);
    visitor_identify(&link->visitor, &(struct credentials){token});
    /* A caller that needs no token shows itself by sending more than a head. */
    if (link->visitor.held_bytes > HEADER_BYTES_MAX)
        visitor_identify(&link->visitor,
                         &(struct credentials){.fixed_name = listen->http_principal});
}

/* evhttp moves what it has read to the request, where it still takes memory. */
static void on_input_change(struct evbuffer *input, const struct evbuffer_cb_info *change,
                            void *context)
{
    struct http_link *link = context;

    if (change->n_added > 0 && !visitor_is_known(&link->visitor))
        head_identify(link, input);
    link->request_bytes += change->n_deleted;
    visitor_hold(&link->visitor, (ssize_t)change->n_deleted);
}

static void link_free(struct http_link *link)
{
    struct exchange *exchange = link->exchange;

    if (exchange != NULL) {
        struct evhttp_request *request = exchange->request;

        exchange_free(exchange);
        /* When a connection breaks, evhttp leaves its unanswered request to us. */
        if (evhttp_request_get_connection(request) == NULL)
            evhttp_request_free(request);
    }
    evbuffer_remove_cb(bufferevent_get_input(link->visitor.socket), on_input_change, link);
    visitor_leave(&link->visitor);
    bufferevent_decref(link->visitor.socket);
    loop_forget(&link->greeting);
    if (link->connection != NULL)
        index_remove(&link->door->links, link->key);
    free(link);
}

static void on_closed(struct evhttp_connection *connection, void *link)
{
    link_free(link);
}

static void on_turned_out(void *context)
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

/* evhttp tells nobody of a new connection, but has by now made it its socket's context. */
static void on_greeting(int fd, short what, void *context)
{
    struct http_link *link = context;
    void *connection = NULL;

    bufferevent_getcb(link->visitor.socket, NULL, NULL, NULL, &connection);
    if (connection == NULL) {
        link_free(link);
        return;
    }
    link->connection = connection;
    index_add(&link->door->links, key_of(connection, link->key), link);
    evhttp_connection_set_closecb(connection, on_closed, link);
}

static struct bufferevent *on_accepted(struct event_base *loop, void *context)
{
    struct http_door *door = context;
    struct http_link *link = memory_new(sizeof(*link));
    struct bufferevent *socket = tls_accept(door->tls, loop, -1, "http/1.1");

    link->door = door;
    link->visitor = (struct visitor){door->lobby, socket, on_turned_out, link};
    link->greeting = timer_new(loop, on_greeting, link);
    event_active(link->greeting, EV_TIMEOUT, 0);
    bufferevent_incref(socket);
    visitor_enter(&link->visitor);
    evbuffer_add_cb(bufferevent_get_input(socket), on_input_change, link);
    return socket;
}

static void on_request(struct evhttp_request *request, void *context)
{
    const struct http_door *door = context;
    char key[LINK_KEY_SIZE];
    struct http_link *link =
        index_find(&door->links, key_of(evhttp_request_get_connection(request), key));

    if (link != NULL)
        routes_serve(exchange_new(link, request));
    else
        evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
}

struct http_door *http_door_new(struct broker *broker, struct lobby *lobby, const struct tls *tls,
                                struct evconnlistener *listener)
{
    struct http_door *door = memory_new(sizeof(*door));
    struct evhttp *server = memory_require(evhttp_new(broker->loop));

    *door = (struct http_door){broker, lobby, tls, server, .versions = versions_new()};
    evhttp_set_max_headers_size(server, HEADER_BYTES_MAX);
    evhttp_set_max_body_size(server, CALL_READ_BYTES_MAX);
    evhttp_set_allowed_methods(server, EVHTTP_REQ_GET | EVHTTP_REQ_POST | EVHTTP_REQ_HEAD |
                                           EVHTTP_REQ_PUT | EVHTTP_REQ_DELETE | EVHTTP_REQ_OPTIONS |
                                           EVHTTP_REQ_PATCH);
    evhttp_set_bevcb(server, on_accepted, door);
    evhttp_set_gencb(server, on_request, door);
    memory_require(evhttp_bind_listener(server, listener));
    return door;
}

void http_door_free(struct http_door *door)
{
    if (door == NULL)
        return;
    evhttp_free(door->server);
    versions_free(door->versions);
    free(door->openapi);
    free(door);
}
