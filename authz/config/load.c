#include "authz/config/load.h"

#include <fcntl.h>

#include "authz/config/settings.h"
#include "authz/policy/languages.h"
#include "base/file.h"
#include "base/memory.h"
#include "proto/codec/document.h"
#include "proto/codec/text_file.h"

#define FILE_BYTES_MAX (4 * MIB)

#define BUILT_IN_TEXT "{schema_version: 1, enforcement: best_effort}"

static int policy_from_document(const struct document *document, struct policy **ret_policy,
                                struct error *error)
{
    struct arena *arena = arena_new();
    AUTO(policy_free) struct policy *policy = arena_take(arena, sizeof(*policy));
    PbConfig *config = NULL;

    policy->arena = arena;
    int status = document_to_message(document, arena, PB_CONFIG, &config, error);
    if (status < 0)
        return status;

    digest_of(message_pack(arena, config), policy->fingerprint);
    if (settings_apply(config, policy, error) < 0 || languages_apply(config, policy, error) < 0)
        return document_locate_error(document, error);
    *ret_policy = TAKE_POINTER(policy);
    return 0;
}

int policy_parse(const char *name, const char *text, struct policy **ret_policy,
                 struct error *error)
{
    AUTO(document_free) struct document *document = document_new();
    int status = document_add(document, name, text, strlen(text), error);

    return status < 0 ? status : policy_from_document(document, ret_policy, error);
}

static int file_add(struct document *document, const char *path, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes text;

    if (text_file_read(path, FILE_BYTES_MAX, arena, &text, error) < 0)
        return -EINVAL;
    return document_add(document, path, (char *)text.data, text.len, error);
}

/* Merges in sandgate.local.yaml if it exists. A local file that exists but cannot be read is an
 * error, because it may hold restrictions. */
static int local_file_add(struct document *document, const char *beside, struct error *error)
{
    const char *slash = strrchr(beside, '/');
    AUTO_FREE char *path = string_format("%.*s" LOCAL_CONFIG_NAME,
                                         slash != NULL ? (int)(slash - beside) + 1 : 0, beside);

    if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return 0;
    return file_add(document, path, error);
}

int policy_load(const char *path, struct policy **ret_policy, struct error *error)
{
    if (path == NULL) {
        int status = policy_parse("the built-in policy", BUILT_IN_TEXT, ret_policy, error);
        if (status == 0)
            (*ret_policy)->is_built_in = true;
        return status;
    }

    AUTO(document_free) struct document *document = document_new();
    int status = file_add(document, path, error);
    if (status == 0)
        status = local_file_add(document, path, error);
    return status < 0 ? status : policy_from_document(document, ret_policy, error);
}
