#include "proto/language.h"

#include <strings.h>

#include "base/text.h"

const struct language language_table[] = {
    {"python", {"python3", "py"}, "python3", "main.py", "python3"},
    {"bash", {"sh", "shell"}, "bash", "main.sh", "bash"},
    {"python-inline", {NULL}, "python3", ".sandgate-code", "python3", "exec"},
    {"python-expression", {NULL}, "python3", ".sandgate-code", "python3", "eval"},
    {0},
};

static bool language_is_called(const struct language *language, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(language->aliases) && language->aliases[i] != NULL; i++)
        if (strcasecmp(language->aliases[i], name) == 0)
            return true;
    return strcasecmp(language->name, name) == 0;
}

int language_find(const char *name, const struct language **ret_language, struct error *error)
{
    for (const struct language *language = language_table; language->name != NULL; language++) {
        if (language_is_called(language, name)) {
            *ret_language = language;
            return 0;
        }
    }

    AUTO_ARENA struct arena *arena = arena_new();
    const char *names = language_table[0].name;
    for (const struct language *language = language_table + 1; language->name != NULL; language++)
        names = arena_format(arena, "%s, %s", names, language->name);
    return error_set(error, ERROR_LANGUAGE_UNKNOWN, name, names);
}

const struct language *language_of(const PbJob *job)
{
    const struct language *language = NULL;
    struct error error;

    if (!text_is_empty(job->language))
        language_find(job->language, &language, &error);
    return language;
}
