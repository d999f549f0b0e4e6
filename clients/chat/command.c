/* These commands run the chat bridge, check its settings, and print what a vendor needs to set it
 * up. */
#include <event2/http.h>
#include <signal.h>

#include "authz/config/load.h"
#include "base/log.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"
#include "base/translation.h"
#include "clients/chat/api/subscription.h"
#include "clients/chat/bridge/inbox.h"
#include "clients/chat/bridge/listener.h"
#include "clients/chat/bridge/receipt.h"
#include "clients/chat/bridge/reply.h"
#include "clients/chat/bridge/turns.h"
#include "clients/chat/check.h"
#include "clients/chat/manifest.h"
#include "clients/chat/settings.h"
#include "proto/options/options.h"

/* People are told when the broker has been away for this long. */
#define BROKER_TIMEOUT_MS 30000

/* A bridge that stops waits this long for the posts that are on their way, so that its successor
 * need not repeat them. */
#define SETTLE_MS 5000

struct chat_options {
    char *url;
};

/* Connects to the broker, and never starts one. If it `waits`, the broker need not be listening
 * yet. */
static int broker_dial(struct bridge *bridge, const struct locations *locations, bool waits,
                       struct error *error)
{
    struct channel_settings settings = {
        .url = locations_named_broker(locations),
        .ca_file = locations_ca_file(locations),
        .waits_for_broker = waits,
        .retry_ms = waits ? BROKER_TIMEOUT_MS : 0,
    };

    if (locations_token(locations, bridge->arena, (char **)&settings.token, error) < 0)
        return -EINVAL;
    if (settings.token == NULL)
        return error_set(
            error, ERROR_INVALID_VALUE, "--token-file", "is missing",
            "Give the bridge a token of its own, whose role has the route principals:delegate");
    if (settings.url == NULL)
        settings.url = locations_socket(locations_state(locations, bridge->arena), bridge->arena);
    return channel_new(bridge->loop, &settings, &bridge->channel, error);
}

static void on_stop(int number, short what, void *loop)
{
    event_base_loopbreak(loop);
}

static void bridge_run(struct bridge *bridge, const char *config_path)
{
    struct event *signals[] = {loop_signal(bridge->loop, SIGTERM, on_stop, bridge->loop),
                               loop_signal(bridge->loop, SIGINT, on_stop, bridge->loop)};
    struct subscription *subscriptions[VENDOR_COUNT] = {0};
    AUTO_FD int place_fd = -1;
    char *place = inbox_place_reserve(config_path, bridge->arena, &place_fd);

    turns_begin(bridge);
    for (size_t i = 0; i < bridge->tenant_count; i++) {
        bridge->inboxes[i] = inbox_open(bridge, &bridge->tenants[i], place);
        subscriptions[i] = subscription_new(bridge->loop, &bridge->tenants[i], bridge->route,
                                            receipt_begin, bridge);
    }
    event_base_dispatch(bridge->loop);

    bridge->is_stopping = true;
    log_line("Stopping.");
    loop_await(bridge->loop, SETTLE_MS, replies_are_settled, bridge);
    receipts_refuse_all(bridge);
    while (!TAILQ_EMPTY(&bridge->interactions))
        interaction_free(TAILQ_FIRST(&bridge->interactions));
    for (size_t i = 0; i < bridge->tenant_count; i++) {
        subscription_free(subscriptions[i]);
        inbox_close(bridge->inboxes[i]);
    }
    loop_forget(&bridge->turn_timer);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        loop_forget(&signals[i]);
}

static int bridge_serve(struct bridge *bridge, struct invocation *invocation,
                        const char *config_path)
{
    struct evhttp *server = NULL;
    bool has_webhook = false;

    for (size_t i = 0; i < bridge->tenant_count; i++)
        has_webhook |= bridge->tenants[i].has_webhook;
    program_raise_file_limit();

    int status = broker_dial(bridge, &invocation->locations, true, &invocation->error);
    if (status == 0 && has_webhook)
        status = chat_listen(bridge, &server, &invocation->error);
    if (status == 0)
        bridge_run(bridge, config_path);
    if (server != NULL)
        evhttp_free(server);
    return status;
}

static int bridge_check(struct bridge *bridge, struct invocation *invocation)
{
    struct error error;
    int status = broker_dial(bridge, &invocation->locations, false, &error);

    return chat_check(bridge, status < 0 ? &error : NULL) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int bridge_use(struct invocation *invocation, bool only_checks)
{
    struct arena *arena = invocation->arena;
    const char *path =
        path_absolute(locations_config_place(&invocation->locations, arena), NULL, arena);
    AUTO(policy_free) struct policy *policy = NULL;

    if (policy_load(path, &policy, &invocation->error) < 0)
        return -EINVAL;
    translation_choose("en");

    AUTO(loop_free) struct event_base *loop = loop_new();
    struct bridge bridge = {loop, arena, policy};
    TAILQ_INIT(&bridge.receipts);
    TAILQ_INIT(&bridge.interactions);
    if (chat_settings_apply(&bridge, path_folder(path, arena), &invocation->error) < 0)
        return -EINVAL;

    int status =
        only_checks ? bridge_check(&bridge, invocation) : bridge_serve(&bridge, invocation, path);
    chat_settings_release(&bridge);
    channel_free(bridge.channel);
    return status;
}

static int chat_run(struct invocation *invocation)
{
    const struct chat_options *options = invocation->settings;
    const struct string_list *operands = &invocation->operands;
    bool only_checks = operands->count == 1 && text_equal(operands->items[0], "check");

    if (operands->count == 2 && text_equal(operands->items[0], "manifest"))
        return manifest_print(invocation, operands->items[1], options->url);
    if (operands->count > 0 && !only_checks)
        return invocation_refuse(invocation,
                                 "'chat' takes nothing, 'check', or 'manifest' and a vendor",
                                 "See 'sandgate chat --help'");
    return bridge_use(invocation, only_checks);
}

static const struct option chat_option_table[] = {
    {"url", 0, OPTION_TEXT, offsetof(struct chat_options, url), "URL",
     "for Slack's manifest: use webhooks at this public address"},
    {0},
};

const struct command chat_command = {
    .name = "chat",
    .summary = "run code from Slack, Feishu, Lark or DingTalk",
    .usage = "\ncheck\nmanifest slack|feishu",
    .details =
        "Takes messages from the vendors under 'chat' in the configuration, and calls the "
        "broker on\n"
        "behalf of each sender. Its token's role needs the route principals:delegate.\n"
        "'check' tries the credentials and permissions, and exits with 1 if any is missing.\n"
        "'manifest' prints a Slack app's manifest, or the permissions of a Feishu app.\n",
    .options = {chat_option_table},
    .settings_size = sizeof(struct chat_options),
    .operands_max = 2,
    .run = chat_run,
};
