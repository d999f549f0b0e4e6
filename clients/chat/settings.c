#include "clients/chat/settings.h"

#include "authz/policy/languages.h"
#include "authz/policy/values.h"
#include "base/path.h"
#include "base/text.h"
#include "base/translation.h"
#include "clients/chat/api/fragments.h"
#include "clients/chat/bridge/listener.h"
#include "clients/chat/vendors/dingtalk.h"
#include "clients/chat/vendors/feishu.h"
#include "clients/chat/vendors/slack.h"

static int locale_check(const char *key, const char *locale, struct arena *arena,
                        struct error *error)
{
    if (text_is_empty(locale) || translation_find(locale) != NULL)
        return 0;
    return error_set(error, ERROR_INVALID_VALUE, key, arena_format(arena, "cannot be '%s'", locale),
                     "Use one of: en, ja, zh_CN");
}

static int choices_check(const struct policy *policy, const PbChat *chat, struct arena *arena,
                         struct error *error)
{
    for (size_t i = 0; i < chat->n_channel_locales; i++)
        if (locale_check("chat.channel_locales", chat->channel_locales[i]->value, arena, error) < 0)
            return -EINVAL;
    if (!text_is_empty(chat->default_language) &&
        languages_find(policy, chat->default_language) == NULL)
        return languages_refuse(policy, chat->default_language, error);
    if (locale_check("chat.locale", chat->locale, arena, error) < 0)
        return -EINVAL;
    return chat_listen_check(chat, arena, error);
}

/* No message shows the proxy's URL, because that may hold a password. */
static int route_configure(struct bridge *bridge, const PbChat *chat,
                           const struct tenant_setup *setup, struct error *error)
{
    if (!text_is_empty(chat->proxy)) {
        if (!text_starts_with(chat->proxy, "http://") && !text_starts_with(chat->proxy, "https://"))
            return error_set(error, ERROR_INVALID_VALUE, "chat.proxy", "is not an HTTP proxy's URL",
                             "Write it like http://proxy.example:3128");
        bridge->route.proxy = chat->proxy;
    }
    if (text_is_empty(chat->ca_file))
        return 0;
    bridge->route.ca_file = path_absolute(chat->ca_file, setup->config_folder, bridge->arena);
    if (setup->warnings == NULL && access(bridge->route.ca_file, R_OK) < 0)
        return error_set_file(error, "read", bridge->route.ca_file, -errno);
    return 0;
}

static int tenants_configure(struct bridge *bridge, const struct tenant_setup *setup,
                             struct error *error)
{
    static const struct vendor *const vendors[VENDOR_COUNT] = {&slack_vendor, &feishu_vendor,
                                                               &dingtalk_vendor};
    const PbChat *chat = bridge->policy->config->chat != NULL ? bridge->policy->config->chat
                                                              : pb_chat_new(bridge->arena);
    const void *sections[VENDOR_COUNT] = {chat->slack, chat->feishu, chat->dingtalk};

    for (size_t i = 0; i < VENDOR_COUNT; i++) {
        const void *section = sections[i];
        struct tenant *tenant = &bridge->tenants[bridge->tenant_count];

        if (section == NULL)
            continue;
        *tenant = (struct tenant){vendors[i]};
        bridge->tenant_count++;
        if (vendors[i]->configure(tenant, section, setup, error) < 0)
            return -EINVAL;
    }
    if (bridge->tenant_count == 0)
        return error_set(error, ERROR_INVALID_VALUE, "chat", "names no vendor",
                         "Add slack, feishu or dingtalk under 'chat' in the configuration");
    if (route_configure(bridge, chat, setup, error) < 0)
        return -EINVAL;
    return choices_check(bridge->policy, chat, bridge->arena, error);
}

int chat_settings_apply(struct bridge *bridge, const char *config_folder, struct error *error)
{
    if (tenants_configure(bridge, &(struct tenant_setup){bridge->arena, config_folder}, error) < 0)
        return -EINVAL;
    for (struct tenant *tenant = bridge->tenants; tenant < bridge->tenants + bridge->tenant_count;
         tenant++) {
        tenant->api_client = api_client_new(bridge->loop, tenant, bridge->route);
        tenant->fragments = fragments_new();
    }
    return 0;
}

void chat_settings_release(struct bridge *bridge)
{
    for (size_t i = 0; i < bridge->tenant_count; i++) {
        api_client_free(bridge->tenants[i].api_client);
        fragments_free(bridge->tenants[i].fragments);
    }
}

int chat_settings_check(const struct policy *policy, const char *config_folder, struct arena *arena,
                        struct string_list *warnings, struct error *error)
{
    struct bridge bridge = {NULL, arena, policy};

    if (policy->config->chat == NULL)
        return 0;
    return tenants_configure(&bridge, &(struct tenant_setup){arena, config_folder, warnings},
                             error);
}
