#include "authz/policy/languages.h"

#include <regex.h>
#include <strings.h>

#include "authz/policy/values.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/codec/document.h"
#include "proto/model/language.h"

#define LANGUAGES_MAX 256
#define FLAGS_WORD "{flags}"

/* The build embeds the text of languages.yaml here. */
extern const char built_in_languages[];

static bool language_is_called(const PbLanguage *language, const char *name)
{
    for (size_t i = 0; i < language->n_aliases; i++)
        if (strcasecmp(language->aliases[i], name) == 0)
            return true;
    return strcasecmp(language->name, name) == 0;
}

const PbLanguage *languages_find(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->language_count && !text_is_empty(name); i++)
        if (language_is_called(policy->languages[i], name))
            return policy->languages[i];
    return NULL;
}

int languages_refuse(const struct policy *policy, const char *name, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list names = {0};

    for (size_t i = 0; i < policy->language_count; i++)
        string_list_add(&names, arena, "%s", policy->languages[i]->name);
    return error_set(error, ERROR_LANGUAGE_UNKNOWN, name, string_list_join(&names, ", ", arena));
}

static void list_override(char ***items, size_t *count, char **given, size_t given_count)
{
    if (given_count > 0) {
        *items = given;
        *count = given_count;
    }
}

/* Whether the entry is a whole recipe, which has no use for the built-in compiler or libraries. */
static bool language_stands_alone(const PbLanguage *given)
{
    for (size_t i = 0; given->n_compile == 0 && i < given->n_run; i++)
        if (strstr(given->run[i], "{build}") != NULL)
            return false;
    return given->n_run > 0 && !text_is_empty(given->source);
}

/* What is known to be safe for a built-in compiler may not be for another command. */
static void shortcuts_override(PbLanguage *language, const PbLanguage *given)
{
    if (given->n_compile > 0 || language_stands_alone(given)) {
        language->cache = NULL;
        language->reuse = false;
    }
    if (given->cache != NULL && language->cache != NULL && text_is_empty(given->cache->build))
        language->cache->after = given->cache->after;
    else if (given->cache != NULL)
        language->cache = given->cache;
    if (given->warm_setting_case != 0 && !given->warm)
        language->cache = NULL;
    if (given->reuse_setting_case != 0) {
        language->reuse_setting_case = given->reuse_setting_case;
        language->reuse = given->reuse;
    }
    list_override(&language->reuse_unless, &language->n_reuse_unless, given->reuse_unless,
                  given->n_reuse_unless);
}

static void language_override(PbLanguage *language, const PbLanguage *given, struct arena *arena)
{
    shortcuts_override(language, given);
    if (language_stands_alone(given))
        language->n_compile = language->n_requires = 0;
    list_override(&language->requires, &language->n_requires, given->requires, given->n_requires);
    for (size_t i = 0; i < given->n_files; i++)
        message_map_put(language, "files", given->files[i]->key, given->files[i]->value, arena);
    list_override(&language->aliases, &language->n_aliases, given->aliases, given->n_aliases);
    list_override(&language->compile, &language->n_compile, given->compile, given->n_compile);
    list_override(&language->run, &language->n_run, given->run, given->n_run);
    list_override(&language->version, &language->n_version, given->version, given->n_version);
    list_override(&language->flags, &language->n_flags, given->flags, given->n_flags);
    list_override(&language->preload, &language->n_preload, given->preload, given->n_preload);
    if (!text_is_empty(given->runtime))
        language->runtime = given->runtime;
    if (!text_is_empty(given->package))
        language->package = given->package;
    if (!text_is_empty(given->source))
        language->source = given->source;
    if (given->warm_setting_case != 0) {
        language->warm_setting_case = given->warm_setting_case;
        language->warm = given->warm;
    }
    for (size_t i = 0; i < given->n_env; i++)
        message_map_put(language, "env", given->env[i]->key, given->env[i]->value, arena);
}

static int cache_check(const PbLanguage *language, const char *path, struct error *error)
{
    const PbCompilerCache *cache = language->cache;
    regex_t when;

    if (language->n_compile == 0 || text_is_empty(cache->build))
        return error_set(error, ERROR_INVALID_VALUE, path, "needs a compiler, and a script",
                         "Give the language 'compile', and its cache 'build'");
    if (!text_is_empty(cache->links) &&
        (!text_starts_with(cache->links, "/tmp/") || path_climbs(cache->links)))
        return error_set(error, ERROR_INVALID_VALUE, path, "has 'links' outside /tmp",
                         "Give a folder like /tmp/cache");
    if (regcomp(&when, cache->when, REG_EXTENDED | REG_NOSUB) != 0)
        return error_set(error, ERROR_INVALID_VALUE, path, "has a 'when' that cannot be read",
                         "Give an extended regular expression");
    regfree(&when);
    return 0;
}

static int language_check(const struct policy *policy, const PbLanguage *language,
                          struct error *error)
{
    const char *path = arena_format(policy->arena, "languages.%s", language->name);

    if (language->n_run == 0 || text_is_empty(language->source) ||
        strchr(language->source, '/') != NULL)
        return error_set(error, ERROR_INVALID_VALUE, path,
                         "needs 'run', and a file name as 'source'",
                         "Write it like {source: main.rb, run: [ruby, \"{source}\"]}");
    if (language->n_compile > 0 && language_inline_mode(language->name) != NULL)
        return error_set(error, ERROR_INVALID_VALUE, path, "cannot be compiled",
                         "Remove 'compile'");
    if (!text_is_empty(language->runtime) &&
        (!path_is_storable(language->runtime) || strchr(language->runtime, ':') != NULL))
        return error_set(error, ERROR_INVALID_VALUE,
                         arena_format(policy->arena, "%s.runtime", path),
                         "has a path that is not absolute, or cannot be on PATH",
                         "Give one like /opt/venv, with no colon");
    if (language->cache != NULL &&
        cache_check(language, arena_format(policy->arena, "%s.cache", path), error) < 0)
        return -EINVAL;

    for (size_t i = 0; i < policy->language_count; i++)
        for (size_t j = 0; policy->languages[i] != language && j <= language->n_aliases; j++)
            if (language_is_called(policy->languages[i],
                                   j < language->n_aliases ? language->aliases[j] : language->name))
                return error_set(
                    error, ERROR_INVALID_VALUE, path,
                    "shares a name or an alias with another language",
                    "Use each once, and change a built-in language under its own name");
    return 0;
}

static bool entry_claims(const PbConfigLanguagesEntry *entry, const char *name)
{
    return strcasecmp(entry->key, name) == 0 ||
           (entry->value != NULL && language_is_called(entry->value, name));
}

static bool other_entry_claims(const PbConfig *config, const PbLanguage *built_in, const char *name)
{
    for (size_t i = 0; i < config->n_languages; i++)
        if (!text_equal(config->languages[i]->key, built_in->name) &&
            entry_claims(config->languages[i], name))
            return true;
    return false;
}

/* The configuration's names win over the built-in ones, so that a new built-in language never makes
 * a configuration invalid. */
static void built_in_names_yield(const PbConfig *config, struct policy *policy)
{
    size_t language_count = TAKE(policy->language_count, 0);

    for (size_t i = 0; i < language_count; i++) {
        PbLanguage *language = (PbLanguage *)policy->languages[i];
        size_t alias_count = TAKE(language->n_aliases, 0);

        for (size_t j = 0; j < alias_count; j++)
            if (!other_entry_claims(config, language, language->aliases[j]))
                language->aliases[language->n_aliases++] = language->aliases[j];
        if (!other_entry_claims(config, language, language->name))
            policy->languages[policy->language_count++] = language;
    }
}

static int languages_add(const PbConfig *config, struct policy *policy, struct error *error)
{
    struct arena *arena = policy->arena;

    if (config->n_languages > LANGUAGES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "languages", "256", "List fewer");

    for (size_t i = 0; i < config->n_languages; i++) {
        const PbConfigLanguagesEntry *entry = config->languages[i];
        PbLanguage *language = (PbLanguage *)languages_find(policy, entry->key);

        if (name_check(arena_format(arena, "languages.%s", entry->key), entry->key, error) < 0)
            return -EINVAL;
        if (language == NULL || !text_equal(language->name, entry->key)) {
            language = pb_language_new(arena);
            language->name = entry->key;
            ARENA_APPEND(arena, policy->languages, policy->language_count, language);
        }
        if (entry->value != NULL)
            language_override(language, entry->value, arena);
        if (language_check(policy, language, error) < 0)
            return -EINVAL;
    }
    return 0;
}

static void flags_place(PbLanguage *language, struct arena *arena)
{
    char ***items = language->n_compile > 0 ? &language->compile : &language->run;
    size_t *count = language->n_compile > 0 ? &language->n_compile : &language->n_run;
    struct string_list given = {TAKE_POINTER(*items), TAKE(*count, 0)};
    bool has_place =
        string_list_has(&(struct string_list){given.items + 1, given.count - 1}, FLAGS_WORD);

    for (size_t i = 0; i < given.count; i++) {
        bool is_place = i > 0 && text_equal(given.items[i], FLAGS_WORD);

        if (!is_place)
            ARENA_APPEND(arena, *items, *count, given.items[i]);
        for (size_t j = 0; (has_place ? is_place : i == 0) && j < language->n_flags; j++)
            ARENA_APPEND(arena, *items, *count, language->flags[j]);
    }
}

int languages_apply(const PbConfig *config, struct policy *policy, struct error *error)
{
    AUTO(document_free) struct document *document = document_new();
    PbConfig *built_in = NULL;

    if (document_add(document, "languages.yaml", built_in_languages, strlen(built_in_languages),
                     error) < 0 ||
        document_to_message(document, policy->arena, PB_CONFIG, &built_in, error) < 0 ||
        languages_add(built_in, policy, error) < 0)
        return -EINVAL;
    built_in_names_yield(config, policy);
    if (languages_add(config, policy, error) < 0)
        return -EINVAL;

    for (size_t i = 0; i < policy->language_count; i++)
        flags_place((PbLanguage *)policy->languages[i], policy->arena);
    return 0;
}
