#include "proto/codec/unknown_key.h"

#include <strings.h>

#include "base/text.h"

/* These are the words that other tools use for our keys. */
static const struct {
    const char *ours[3];
    const char *theirs[8];
} synonyms[] = {
    {{"shell", "command"}, {"command", "cmd", "script", "bash", "run"}},
    {{"wall_ms", "wall", "timeout_seconds"},
     {"timeout", "timeout_ms", "timeout_s", "timeout_seconds", "time_limit", "time",
      "run_timeout"}},
    {{"memory_mib", "memory"}, {"memory", "mem", "memory_limit", "memory_mb", "ram"}},
    {{"code"}, {"source", "source_code", "src", "program", "completion", "solution"}},
    {{"stdin"}, {"input", "inputs"}},
    {{"expected_stdout"}, {"output", "outputs", "stdout", "expected_output", "answer"}},
    {{"cases"}, {"tests", "test_cases", "testcases"}},
    {{"env"}, {"environment", "env_vars", "envs", "variables"}},
    {{"cwd"}, {"workdir", "working_dir", "working_directory", "dir"}},
    {{"args"}, {"arguments"}},
    {{"labels"}, {"metadata", "tags", "meta"}},
    {{"path", "id"}, {"name"}},
    {{"path"}, {"filename", "file_name", "file_path"}},
};

/* Returns the key whose last part is that name, or NULL. */
static const char *key_find(const struct string_list *keys, const char *name)
{
    for (size_t i = 0; keys != NULL && name != NULL && i < keys->count; i++) {
        const char *dot = strrchr(keys->items[i], '.');

        if (text_equal(dot != NULL ? dot + 1 : keys->items[i], name))
            return keys->items[i];
    }
    return NULL;
}

static const char *synonym_find(const char *key, const struct string_list *keys)
{
    const char *found = NULL;

    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        for (const char *const *theirs = synonyms[i].theirs; *theirs != NULL; theirs++)
            for (size_t j = 0; j < COUNT_OF(synonyms[i].ours) && found == NULL; j++)
                found = strcasecmp(*theirs, key) == 0 ? key_find(keys, synonyms[i].ours[j]) : NULL;
    return found;
}

/* A word counts as mistyped if at most a third of it differs. */
static const char *mistyped_find(const char *key, const struct string_list *keys)
{
    struct nearest nearest = {.wanted = key};

    for (size_t i = 0; i < keys->count; i++) {
        if (text_resembles(key, keys->items[i]))
            return keys->items[i];
        nearest_offer(&nearest, keys->items[i]);
    }
    return nearest.distance * 3 <= strlen(key) ? nearest.best : NULL;
}

int unknown_key_refuse(const char *key, const char *path, const struct string_list *keys,
                       const struct string_list *inner_keys, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *guesses[] = {synonym_find(key, keys), synonym_find(key, inner_keys),
                             mistyped_find(key, keys), key_find(inner_keys, key)};

    for (size_t i = 0; i < COUNT_OF(guesses); i++)
        if (guesses[i] != NULL)
            return error_set(error, ERROR_UNKNOWN_FIELD, path, guesses[i]);
    if (string_list_has(keys, "labels"))
        return error_set(error, ERROR_UNRELATED_JOB_FIELD, path);
    return error_set(error, ERROR_UNRELATED_FIELD, path,
                     keys->count > 0 ? string_list_join(keys, ", ", arena) : "(none)");
}
