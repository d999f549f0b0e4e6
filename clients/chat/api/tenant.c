#include "clients/chat/api/tenant.h"

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/codec/text_file.h"

#define SECRET_BYTES_MAX 1024

int tenant_secret_read(const struct tenant_setup *setup, const char *key, const char *path,
                       const char **ret_secret, struct error *error)
{
    struct arena *arena = setup->arena;
    const char *setting = arena_format(arena, "chat.%s", key);
    Bytes text;

    if (text_is_empty(path))
        return error_set(error, ERROR_INVALID_VALUE, setting, "is missing",
                         "Name the file that holds this secret");
    path = path_absolute(path, setup->config_folder, arena);

    if (setup->warnings != NULL && access(path, R_OK) < 0) {
        string_list_add(setup->warnings, arena,
                        "%s: 'sandgate chat' needs '%s', which cannot be read here: %s.", setting,
                        path, strerror(errno));
        return 0;
    }
    if (text_file_read(path, SECRET_BYTES_MAX, arena, &text, error) < 0)
        return -EINVAL;
    return text_file_parse_secret((char *)text.data, path, arena, (char **)ret_secret, error);
}

const char *tenant_url(const struct tenant_setup *setup, const char *given, const char *usual)
{
    if (text_is_empty(given))
        return usual;
    return arena_copy(setup->arena, given, strlen(given) - text_ends_with(given, "/"));
}
