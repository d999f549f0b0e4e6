#include "clients/chat/settings.h"

#include "authz/policy/languages.h"
#include "authz/policy/values.h"
#include "base/text.h"
#include "base/translation.h"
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

static int choices_check(const struct policy *policy, struct arena *arena, struct error *error)
{
    const PbChat *chat = policy->config->chat;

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

static int tenants_configure(struct bridge *bridge, struct error *error)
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
        *tenant = (struct tenant){vendors[i], bridge};
        bridge->tenant_count++;
        if (vendors[i]->configure(tenant, section, error) < 0)
            return -EINVAL;
    }
    if (bridge->tenant_count == 0)
        return error_set(error, ERROR_INVALID_VALUE, "chat", "names no vendor",
                         "Add slack, feishu or dingtalk under 'chat' in the configuration");
    return choices_check(bridge->policy, bridge->arena, error);
}

int chat_settings_apply(struct bridge *bridge, struct error *error)
{
    int status = tenants_configure(bridge, error);

    for (size_t i = 0; i < bridge->tenant_count; i++)
        bridge->tenants[i].api_client = api_client_new(bridge, bridge->tenants[i].vendor);
    return status;
}

int chat_settings_check(const struct policy *policy, const char *config_folder, struct arena *arena,
                        struct string_list *warnings, struct error *error)
{
    struct bridge bridge = {NULL, arena, policy, config_folder, warnings};

    return policy->config->chat != NULL ? tenants_configure(&bridge, error) : 0;
}
