#include "clients/chat/bridge/bridge.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/translation.h"

#define COMPLAINT_INTERVAL_MS 10000

char *chat_explain(const struct bridge *bridge, const char *channel, const struct error *error,
                   struct arena *arena)
{
    const PbChat *chat = bridge->policy->config->chat;
    const char *locale = text_is_empty(chat->locale) ? "en" : chat->locale;
    struct error shown = *error;

    for (size_t i = 0; i < chat->n_channel_locales; i++)
        if (text_equal(chat->channel_locales[i]->key, channel))
            locale = chat->channel_locales[i]->value;
    translation_choose(translation_find(locale));
    error_translate(&shown);
    translation_choose("en");
    return arena_format(arena, "%s %s [%s]", shown.message, shown.resolution, shown.code);
}

bool bridge_may_complain(struct bridge *bridge)
{
    if (clock_steady_ms() < bridge->quiet_until_ms)
        return false;
    bridge->quiet_until_ms = clock_steady_ms() + COMPLAINT_INTERVAL_MS;
    return true;
}
