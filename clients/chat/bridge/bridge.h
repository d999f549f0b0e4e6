/* bridge.h: Defines the bridge, which holds the state of 'sandgate chat' on one event loop.
 *
 * A vendor's request is verified by its adapter (vendor.h), acknowledged (listener.c), and becomes
 * an interaction (interaction.h), which calls the broker on the sender's behalf and replies through
 * api_client.h. */
#pragma once
#include <sys/queue.h>

#include "authz/policy/policy.h"
#include "base/string_list.h"
#include "clients/chat/bridge/api_client.h"
#include "clients/chat/bridge/seen_events.h"
#include "proto/link/channel.h"

#define VENDOR_COUNT 3

struct evhttp;

/* A tenant is one vendor with its configuration. Each adapter uses only the members that it
 * needs. */
struct tenant {
    const struct vendor *vendor;
    struct bridge *bridge;
    struct api_client *api_client;
    const char *app_id;
    const char *request_secret; /* The vendor signs its requests with this secret. */
    const char *api_secret;
    const char *api_url;
    const char *hooks_url;
    const char *files_url;

    char access_token[1024];
    int64_t token_until_ms;
};

struct bridge {
    struct event_base *loop;
    struct arena *arena;
    const struct policy *policy;
    const char *config_folder;
    /* This is set only while the settings are checked, which may be on a host that lacks the
     * secrets. A secret's file that cannot be read is then noted here, and is not an error. */
    struct string_list *warnings;
    struct channel *channel;
    struct http *http;
    struct tenant tenants[VENDOR_COUNT];
    size_t tenant_count;
    struct seen_events *seen;
    int64_t started_ms; /* This is a calendar time. */
    TAILQ_HEAD(, interaction) interactions;
    size_t interaction_count;
};

/* Reads a secret file for an adapter. `key` is the setting's path below `chat`. */
int chat_secret_read(const struct bridge *bridge, const char *key, const char *path,
                     const char **ret_secret, struct error *error);
const char *chat_url(const struct bridge *bridge, const char *given, const char *usual);

/* Reports whether a URL from a request lies under a configured base URL. */
bool url_is_under(const char *url, const char *base);

/* Returns the text that explains an error to the people in that channel. */
char *chat_explain(const struct bridge *bridge, const char *channel, const struct error *error,
                   struct arena *arena);

/* These check the webhook listener's address, and start the listener. They are defined in
 * listener.c. Free the result with evhttp_free. */
int chat_listen_check(const PbChat *chat, struct arena *arena, struct error *error);
int chat_listen(struct bridge *bridge, struct evhttp **ret_server, struct error *error);
