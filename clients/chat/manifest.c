#include "clients/chat/manifest.h"

#include <stdio.h>

#include "base/text.h"
#include "clients/chat/vendors/feishu.h"
#include "clients/chat/vendors/slack.h"

#define SLACK_MANIFEST                                                                  \
    "display_information:\n"                                                            \
    "  name: Sandgate\n"                                                                \
    "  description: Runs code in a sandbox\n"                                           \
    "features:\n"                                                                       \
    "  bot_user: {display_name: sandgate}\n"                                            \
    "  app_home: {messages_tab_enabled: true, messages_tab_read_only_enabled: false}\n" \
    "  slash_commands:\n"                                                               \
    "    - command: /run\n%s"                                                           \
    "      description: Run code in your sandbox\n"                                     \
    "      usage_hint: python print(1)\n"                                               \
    "      should_escape: true\n"                                                       \
    "oauth_config:\n"                                                                   \
    "  scopes:\n"                                                                       \
    "    bot: %s\n"                                                                     \
    "settings:\n"                                                                       \
    "  socket_mode_enabled: %s\n"                                                       \
    "  interactivity:\n%s"                                                              \
    "    is_enabled: true\n"                                                            \
    "  event_subscriptions:\n%s"                                                        \
    "    bot_events: [app_mention, message.im]\n"

static json_t *names_list(const char *const *names, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_string(names[i]));
    return list;
}

static void slack_print(const char *base, struct arena *arena)
{
    static const char *const scopes[] = {SLACK_SCOPES};
    const char *command_line = "";
    const char *request_line = "";

    if (base != NULL) {
        const char *url = json_to_text(
            json_sprintf("%.*s/slack", (int)(strlen(base) - text_ends_with(base, "/")), base),
            arena);

        command_line = arena_format(arena, "      url: %s\n", url);
        request_line = arena_format(arena, "    request_url: %s\n", url);
    }
    printf(SLACK_MANIFEST, command_line, json_to_text(names_list(scopes, COUNT_OF(scopes)), arena),
           base == NULL ? "true" : "false", request_line, request_line);
}

static void feishu_print(struct arena *arena)
{
    static const char *const scopes[] = {FEISHU_SCOPES};

    puts(json_to_text(json_pack("{s:{s:o, s:[]}}", "scopes", "tenant",
                                names_list(scopes, COUNT_OF(scopes)), "user"),
                      arena));
}

int manifest_print(struct invocation *invocation, const char *vendor, const char *url)
{
    bool is_slack = text_equal(vendor, "slack");

    if (!is_slack && !text_equal(vendor, "feishu"))
        return invocation_refuse(invocation, "only 'slack' and 'feishu' have a manifest",
                                 "For DingTalk, make an internal app with a robot in Stream mode");
    if (url != NULL && !is_slack)
        return invocation_refuse(invocation, "Feishu's manifest has no address", "Leave out --url");
    if (url != NULL && (!text_starts_with(url, "https://") || !text_is_valid(url, strlen(url))))
        return invocation_refuse(invocation, "--url is not an https:// address",
                                 "Give the one at which Slack reaches your proxy");
    if (is_slack)
        slack_print(url, invocation->arena);
    else
        feishu_print(invocation->arena);
    return EXIT_SUCCESS;
}
