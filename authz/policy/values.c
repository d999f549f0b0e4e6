#include "authz/policy/values.h"

#include "base/arena.h"
#include "base/text.h"

#define NAME_BYTES_MAX 64
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._@-"

int setting_choose(const char *path, const char *value, const char *const *choices,
                   size_t *ret_index, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *cure = "Use one of:";

    for (size_t i = 0; choices[i] != NULL; i++) {
        if (text_is_empty(value) || text_equal(value, choices[i])) {
            *ret_index = i;
            return 0;
        }
        cure = arena_format(arena, "%s%s %s", cure, i > 0 ? "," : "", choices[i]);
    }
    return error_set(error, ERROR_INVALID_VALUE, path, arena_format(arena, "cannot be '%s'", value),
                     cure);
}

int name_check(const char *path, const char *name, struct error *error)
{
    size_t length = strlen(name);

    if (length == 0 || length > NAME_BYTES_MAX || strspn(name, NAME_CHARACTERS) != length)
        return error_set(error, ERROR_INVALID_VALUE, path, "is not a usable name",
                         "Use 1 to 64 letters, digits and ._@-");
    return 0;
}
