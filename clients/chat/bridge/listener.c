/* This file receives the vendors' webhook requests. Each is verified, recorded and acknowledged
 * before anything is run. */
#include <event2/buffer.h>
#include <event2/http.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "clients/chat/bridge/interaction.h"
#include "clients/chat/bridge/seen_events.h"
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
        if (text_equal(path + 1, bridge->tenants[i].vendor->name))
            return &bridge->tenants[i];
    return NULL;
}

static struct webhook_request
webhook_request_make(struct tenant *tenant, struct evhttp_request *request, struct arena *arena)
{
    struct evbuffer *input = evhttp_request_get_input_buffer(request);
    size_t size = evbuffer_get_length(input);
    struct webhook_request webhook = {tenant, arena, evhttp_request_get_input_headers(request),
                                      bytes_of(arena_take(arena, size + 1), size)};

    evbuffer_remove(input, webhook.body.data, size);
    webhook.event = (struct chat_event){.id = "",
                                        .user = "",
                                        .channel = "",
                                        .text = "",
                                        .group = "",
                                        .thread = "",
                                        .reply_url = ""};
    return webhook;
}

static bool event_is_new(const struct webhook_request *webhook)
{
    const struct chat_event *event = &webhook->event;

    if (text_is_empty(event->id) || text_is_empty(event->user) || text_is_empty(event->channel))
        return false;
    return seen_events_note(webhook->tenant->bridge->seen,
                            arena_format(webhook->arena, "event %s %s",
                                         webhook->tenant->vendor->name, event->id),
                            bytes_of("", 0)) == SEEN_EVENTS_NEW;
}

static void on_request(struct evhttp_request *request, void *context)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct bridge *bridge = context;
    struct tenant *tenant = tenant_find(bridge, request);

    if (tenant == NULL) {
        evhttp_send_reply(request, HTTP_NOTFOUND, NULL, NULL);
        return;
    }

    /* Every failure gets the same answer, so that the answers reveal nothing about the secret. */
    struct webhook_request webhook = webhook_request_make(tenant, request, arena);
    if (tenant->vendor->receive(&webhook) < 0) {
        if (http_may_log_failure(bridge->http))
            log_line("A request to /%s was not signed with our secret, or was not fresh.",
                     tenant->vendor->name);
        evhttp_send_reply(request, HTTP_UNAUTHORIZED, NULL, NULL);
        return;
    }
    /* When the bridge is full, the event is not recorded as seen, so the vendor's retry will be
     * accepted. */
    if (bridge->interaction_count >= INTERACTIONS_MAX && !text_is_empty(webhook.event.id)) {
        evhttp_send_reply(request, HTTP_SERVUNAVAIL, NULL, NULL);
        return;
    }

    bool is_new = event_is_new(&webhook);
    if (webhook.answer != NULL) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                          "application/json");
        evbuffer_add(evhttp_request_get_output_buffer(request), webhook.answer,
                     strlen(webhook.answer));
    }
    evhttp_send_reply(request, HTTP_OK, NULL, NULL);
    if (is_new)
        interaction_begin(tenant, &webhook.event, TAKE_POINTER(arena));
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
