/* These commands run the chat bridge, and print what a vendor needs in order to set it up. */
#include <event2/http.h>
#include <signal.h>

#include "authz/config/load.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"
#include "base/translation.h"
#include "clients/chat/bridge/interaction.h"
#include "clients/chat/bridge/seen_events.h"
#include "clients/chat/settings.h"
#include "clients/command/command.h"
#include "proto/options/options.h"

/* Calls are retried for this long while a broker restarts, before the person is told of a
 * failure. */
#define BROKER_TIMEOUT_MS 30000

#define SLACK_MANIFEST                                                                  \
    "display_information:\n"                                                            \
    "  name: Sandgate\n"                                                                \
    "  description: Runs code in a sandbox\n"                                           \
    "features:\n"                                                                       \
    "  bot_user: {display_name: sandgate}\n"                                            \
    "  app_home: {messages_tab_enabled: true, messages_tab_read_only_enabled: false}\n" \
    "  slash_commands:\n"                                                               \
    "    - command: /run\n"                                                             \
    "      url: %s\n"                                                                   \
    "      description: Run code in your sandbox\n"                                     \
    "      usage_hint: python print(1)\n"                                               \
    "      should_escape: true\n"                                                       \
    "oauth_config:\n"                                                                   \
    "  scopes:\n"                                                                       \
    "    bot: [\"app_mentions:read\", \"chat:write\", commands, \"files:read\", "       \
    "\"files:write\",\n"                                                                \
    "          \"im:history\", \"users:read\"]\n"                                       \
    "settings:\n"                                                                       \
    "  event_subscriptions:\n"                                                          \
    "    request_url: %s\n"                                                             \
    "    bot_events: [app_mention, message.im]\n"

struct chat_options {
    char *url;
};

static int manifest_print(struct invocation *invocation)
{
    const struct chat_options *options = invocation->settings;
    const struct string_list *operands = &invocation->operands;
    struct arena *arena = invocation->arena;

    if (operands->count != 2 || !text_equal(operands->items[0], "manifest") ||
        !text_equal(operands->items[1], "slack"))
        return invocation_refuse(invocation, "'chat' takes nothing, or 'manifest slack'",
                                 "See 'sandgate chat --help'");

    const char *base = options->url != NULL ? options->url : "https://sandgate.example";
    if (!text_starts_with(base, "https://") || !text_is_valid(base, strlen(base)))
        return invocation_refuse(invocation, "--url is not an https:// address",
                                 "Give the one at which Slack reaches your proxy");

    const char *url = json_to_text(
        json_sprintf("%.*s/slack", (int)(strlen(base) - text_ends_with(base, "/")), base), arena);
    printf(SLACK_MANIFEST, url, url);
    return EXIT_SUCCESS;
}

/* Connects to the broker. It waits for a broker that is not listening yet, and never starts one. */
static int broker_dial(struct bridge *bridge, const struct locations *locations,
                       struct error *error)
{
    struct channel_settings settings = {
        .url = locations_named_broker(locations),
        .ca_file = locations_ca_file(locations),
        .waits_for_broker = true,
        .retry_ms = BROKER_TIMEOUT_MS,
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

static int bridge_serve(struct bridge *bridge, const struct locations *locations,
                        struct error *error)
{
    struct event *signals[] = {loop_signal(bridge->loop, SIGTERM, on_stop, bridge->loop),
                               loop_signal(bridge->loop, SIGINT, on_stop, bridge->loop)};
    struct evhttp *server = NULL;

    int status = chat_settings_apply(bridge, error);
    if (status == 0)
        status = broker_dial(bridge, locations, error);
    if (status == 0)
        status = chat_listen(bridge, &server, error);
    if (status == 0)
        event_base_dispatch(bridge->loop);
    if (server != NULL)
        evhttp_free(server);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        loop_forget(&signals[i]);
    return status;
}

static void bridge_done(struct bridge *bridge)
{
    http_free(bridge->http);
    for (size_t i = 0; i < bridge->tenant_count; i++)
        api_client_free(bridge->tenants[i].api_client);
    while (!TAILQ_EMPTY(&bridge->interactions))
        interaction_free(TAILQ_FIRST(&bridge->interactions));
    channel_free(bridge->channel);
    seen_events_free(bridge->seen);
}

static int chat_run(struct invocation *invocation)
{
    struct arena *arena = invocation->arena;
    const char *path =
        path_absolute(locations_config_place(&invocation->locations, arena), NULL, arena);
    AUTO(policy_free) struct policy *policy = NULL;

    if (invocation->operands.count > 0)
        return manifest_print(invocation);
    if (policy_load(path, &policy, &invocation->error) < 0)
        return -EINVAL;
    translation_choose("en");
    program_raise_file_limit();

    AUTO(loop_free) struct event_base *loop = loop_new();
    struct bridge bridge = {loop,
                            arena,
                            policy,
                            path_folder(path, arena),
                            .http = http_new(loop),
                            .seen = seen_events_new(),
                            .started_ms = clock_calendar_ms()};
    TAILQ_INIT(&bridge.interactions);

    int status = bridge_serve(&bridge, &invocation->locations, &invocation->error);
    bridge_done(&bridge);
    return status;
}

static const struct option chat_option_table[] = {
    {"url", 0, OPTION_TEXT, offsetof(struct chat_options, url), "URL",
     "for a manifest: the bridge's public address"},
    {0},
};

const struct command chat_command = {
    .name = "chat",
    .summary = "run code from Slack, Feishu, Lark or DingTalk",
    .usage = "\nmanifest slack",
    .details = "Takes messages from the vendors under 'chat' in the configuration, and calls the "
               "broker on\n"
               "behalf of each sender. Its token's role needs the route principals:delegate.\n"
               "'manifest slack' prints a manifest to make the Slack app from.\n",
    .options = {chat_option_table},
    .settings_size = sizeof(struct chat_options),
    .operands_max = 2,
    .run = chat_run,
};
