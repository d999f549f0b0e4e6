#include "clients/chat/bridge/listener.h"

#include <event2/buffer.h>
#include <event2/http.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "clients/chat/bridge/receipt.h"
#include "proto/link/address.h"

#define PLACE_USUAL "127.0.0.1:7703"
#define BODY_BYTES_MAX MIB
#define HEADER_BYTES_MAX (16 * KIB)
#define IDLE_SECONDS 10
#define HTTP_UNAUTHORIZED 401

static struct tenant *tenant_find(struct bridge *bridge, struct evhttp_request *request)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));

    for (size_t i = 0; path != NULL && *path == '/' && i < bridge->tenant_count; i++)
        if (bridge->tenants[i].has_webhook && text_equal(path + 1, bridge->tenants[i].vendor->name))
            return &bridge->tenants[i];
    return NULL;
}

static void inbound_answer(const struct inbound *inbound, bool is_accepted)
{
    struct evhttp_request *request = inbound->origin;
    Bytes body = is_accepted ? inbound->acceptance : inbound->refusal;

    if (body.len > 0) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                          "application/json");
        evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.len);
    }
    evhttp_send_reply(request, is_accepted || body.len > 0 ? HTTP_OK : HTTP_SERVUNAVAIL, NULL,
                      NULL);
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct bridge *bridge = context;
    struct tenant *tenant = tenant_find(bridge, request);
    struct evbuffer *input = evhttp_request_get_input_buffer(request);

    if (tenant == NULL) {
        evhttp_send_reply(request, HTTP_NOTFOUND, NULL, NULL);
        return;
    }

    struct inbound *inbound =
        inbound_new(tenant, bytes_of(evbuffer_pullup(input, -1), evbuffer_get_length(input)));
    inbound->headers = evhttp_request_get_input_headers(request);
    inbound->answer = inbound_answer;
    inbound->origin = request;
    if (tenant->vendor->receive_webhook(inbound) == 0) {
        receipt_begin(bridge, inbound);
        return;
    }
    /* Every failure gets the same answer, so that the answers reveal nothing about the secret. */
    if (bridge_may_complain(bridge))
        log_line("A request to /%s was not signed with our secret, or was not fresh.",
                 tenant->vendor->name);
    evhttp_send_reply(request, HTTP_UNAUTHORIZED, NULL, NULL);
    arena_free(inbound->arena);
}

static const char *place_of(const PbChat *chat)
{
    return text_is_empty(chat->listen) ? PLACE_USUAL : chat->listen;
}

int chat_listen_check(const PbChat *chat, struct arena *arena, struct error *error)
{
    const char *place = place_of(chat);
    const char *url = address_of_place(place, arena);

    if (strchr(place, '/') != NULL || !address_is_tcp(url))
        return error_set(error, ERROR_INVALID_VALUE, "chat.listen", "is not a host and a port",
                         "Write it like " PLACE_USUAL);
    if (!address_is_loopback(url) && !chat->insecure)
        return error_set(error, ERROR_INVALID_VALUE, "chat.listen",
                         "can be reached from other hosts, and is not encrypted",
                         "Use 127.0.0.1 behind an HTTPS proxy, or add 'insecure: true' if the "
                         "network is trusted");
    return 0;
}

int chat_listen(struct bridge *bridge, struct evhttp **ret_server, struct error *error)
{
    const char *place = place_of(bridge->policy->config->chat);
    const char *url = address_of_place(place, bridge->arena);
    struct evhttp *server = *ret_server = memory_require(evhttp_new(bridge->loop));
    evhttp_set_allowed_methods(server, EVHTTP_REQ_POST);
    evhttp_set_max_body_size(server, BODY_BYTES_MAX);
    evhttp_set_max_headers_size(server, HEADER_BYTES_MAX);
    evhttp_set_timeout(server, IDLE_SECONDS);
    evhttp_set_gencb(server, on_request, bridge);
    if (evhttp_bind_socket(server, address_host(url, bridge->arena), address_port(url)) < 0)
        return error_set(error, ERROR_LISTEN_FAILED, place, strerror(errno));
    log_line("Ready for chat on %s.", place);
    return 0;
}
