#include "clients/chat/settings.h"

#include "authz/policy/languages.h"
#include "authz/policy/values.h"
#include "base/text.h"
#include "clients/chat/vendors/dingtalk.h"
#include "clients/chat/vendors/feishu.h"
#include "clients/chat/vendors/slack.h"

static int choices_check(const struct policy *policy, struct error *error)
{
    static const char *const locales[] = {"en", "ja", "zh_CN", NULL};
    const PbChat *chat = policy->config->chat;
    size_t chosen = 0;

    for (size_t i = 0; i < chat->n_channel_locales; i++)
        if (setting_choose("chat.channel_locales", chat->channel_locales[i]->value, locales,
                           &chosen, error) < 0)
            return -EINVAL;
    if (!text_is_empty(chat->default_language) &&
        languages_find(policy, chat->default_language) == NULL)
        return languages_refuse(policy, chat->default_language, error);
    return setting_choose("chat.locale", chat->locale, locales, &chosen, error);
}

int chat_settings_apply(struct bridge *bridge, struct error *error)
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
        *tenant = (struct tenant){vendors[i], bridge, api_client_new(bridge, vendors[i])};
        bridge->tenant_count++;
        if (vendors[i]->configure(tenant, section, error) < 0)
            return -EINVAL;
    }
    if (bridge->tenant_count == 0)
        return error_set(error, ERROR_INVALID_VALUE, "chat", "names no vendor",
                         "Add slack, feishu or dingtalk under 'chat' in the configuration");
    return choices_check(bridge->policy, error);
}
