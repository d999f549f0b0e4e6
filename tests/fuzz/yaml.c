/* The input is a configuration file, and after a NUL, if it has one, the local file beside it. */
#include "authz/config/advice.h"
#include "authz/config/load.h"
#include "authz/policy/rights.h"
#include "proto/codec/document.h"
#include "tests/fuzz/fuzz.h"

#define FILE_NAME "fuzz.yaml"

static void require_located(const struct error *error)
{
    error_require_sound(error);
    REQUIRE(text_starts_with(error->message, FILE_NAME ":"));
}

static void profile_check(const struct profile *profile)
{
    REQUIRE(profile != NULL && profile->environment != NULL);
    REQUIRE(profile->limits.cpus >= 0);
    /* Otherwise reloading an unchanged file would take rights from running jobs. */
    REQUIRE(rights_cover(profile->packed, profile->packed));
}

static void policy_check(const char *text, struct arena *arena)
{
    AUTO(policy_free) struct policy *policy = NULL;
    struct error error;

    if (policy_parse(FILE_NAME, text, &policy, &error) < 0) {
        require_located(&error);
        return;
    }
    message_require_sendable(policy->config, WIRE_REQUEST);
    profile_check(index_find(&policy->profiles, PROFILE_DEFAULT));
    for (size_t i = 0; i < policy->config->n_profiles; i++)
        profile_check(index_find(&policy->profiles, policy->config->profiles[i]->key));

    struct string_list warnings = advice_for(policy, arena);
    for (size_t i = 0; i < warnings.count; i++)
        REQUIRE(text_is_valid(warnings.items[i], strlen(warnings.items[i])));
}

/* NULL if either file is refused. */
static PbConfig *files_merge(Bytes first, Bytes second, struct arena *arena)
{
    AUTO(document_free) struct document *document = document_new();
    PbConfig *config = NULL;
    struct error error;

    if (document_add(document, FILE_NAME, (const char *)first.data, first.len, &error) < 0 ||
        document_add(document, FILE_NAME, (const char *)second.data, second.len, &error) < 0 ||
        document_to_message(document, arena, PB_CONFIG, &config, &error) < 0)
        require_located(&error);
    return config;
}

void fuzz_one(Bytes input, struct arena *arena)
{
    const char *text = arena_copy(arena, input.data, input.len);
    Bytes shared = bytes_of(input.data, strlen(text));

    if (shared.len == input.len) {
        policy_check(text, arena);
        return;
    }

    Bytes local = bytes_of(input.data + shared.len + 1, input.len - shared.len - 1);
    const PbConfig *merged = files_merge(shared, local, arena);
    if (merged != NULL)
        message_require_sendable(merged, WIRE_REQUEST);

    /* A file merged over itself changes nothing. */
    const PbConfig *once = files_merge(shared, bytes_of("", 0), arena);
    const PbConfig *twice = files_merge(shared, shared, arena);
    REQUIRE(once == NULL ? twice == NULL : twice != NULL && messages_equal(once, twice));
}
