#include "clients/chat/bridge/bridge.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/translation.h"

#define SECRET_BYTES_MAX 1024

int chat_secret_read(const struct bridge *bridge, const char *key, const char *path,
                     const char **ret_secret, struct error *error)
{
    struct arena *arena = bridge->arena;
    const char *setting = arena_format(arena, "chat.%s", key);
    char *text = NULL;

    if (text_is_empty(path))
        return error_set(error, ERROR_INVALID_VALUE, setting, "is missing",
                         "Name the file that holds this secret");
    path = path_absolute(path, bridge->config_folder, arena);

    int status = file_read(AT_FDCWD, path, arena, SECRET_BYTES_MAX, &text, NULL);
    if (status < 0)
        return error_set_file(error, "read the secret", path, status);
    text += text_mark_length(text, strlen(text));
    text += strspn(text, " \t\r\n");
    text[strcspn(text, " \t\r\n")] = '\0';
    /* An empty secret is refused, because anyone could sign with it. */
    if (text_is_empty(text))
        return error_set(error, ERROR_INVALID_VALUE, setting, "names an empty file",
                         "Put the secret in it");
    *ret_secret = text;
    return 0;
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
    translation_choose(locale);
    error_translate(&shown);
    translation_choose("en");
    return arena_format(arena, "%s %s [%s]", shown.message, shown.resolution, shown.code);
}
