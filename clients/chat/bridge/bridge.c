#include "clients/chat/bridge/bridge.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/translation.h"
#include "proto/codec/text_file.h"

#define SECRET_BYTES_MAX 1024

int chat_secret_read(const struct bridge *bridge, const char *key, const char *path,
                     const char **ret_secret, struct error *error)
{
    struct arena *arena = bridge->arena;
    const char *setting = arena_format(arena, "chat.%s", key);
    Bytes text;

    if (text_is_empty(path))
        return error_set(error, ERROR_INVALID_VALUE, setting, "is missing",
                         "Name the file that holds this secret");
    path = path_absolute(path, bridge->config_folder, arena);

    if (bridge->warnings != NULL && access(path, R_OK) < 0) {
        string_list_add(bridge->warnings, arena,
                        "%s: 'sandgate chat' needs '%s', which cannot be read here: %s.", setting,
                        path, strerror(errno));
        return 0;
    }
    if (text_file_read(path, SECRET_BYTES_MAX, arena, &text, error) < 0)
        return -EINVAL;
    return text_file_parse_secret((char *)text.data, path, arena, (char **)ret_secret, error);
}

const char *chat_url(const struct bridge *bridge, const char *given, const char *usual)
{
    if (text_is_empty(given))
        return usual;
    return arena_copy(bridge->arena, given, strlen(given) - text_ends_with(given, "/"));
}

bool url_is_under(const char *url, const char *base)
{
    return text_starts_with(url, base) && url[strlen(base)] == '/';
}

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
