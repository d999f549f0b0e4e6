#include "authz/host/confirmations.h"

#include "authz/policy/rights.h"
#include "authz/policy/values.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/codec/digest.h"

static const char *record_fault(const void *record)
{
    const PbConfirmation *confirmation = record;
    struct error error;

    if (name_check("profile", confirmation->profile, &error) < 0)
        return "does not name a profile";
    if (!digest_is_valid(confirmation->fingerprint))
        return "has no SHA-256 fingerprint";
    if (!path_is_storable(confirmation->config_path))
        return "has no absolute config_path";

    for (size_t i = 0; i < confirmation->n_paths; i++) {
        const PbResolvedPath *path = confirmation->paths[i];

        if (!path_is_storable(path->canonical))
            return "has a path that is not absolute, or not UTF-8";
        if (rights_of_access(path->access) == 0 && !text_equal(path->access, ACCESS_SECRET))
            return "has an unknown access";
    }
    return NULL;
}

const struct record_file_type confirmations_type = {"confirmations.json", PB_CONFIRMATIONS,
                                                    "profile", record_fault, 1};

static int path_resolve(PbResolvedPath *path, const char *profile, const char *base,
                        struct arena *arena, struct error *error)
{
    const char *absolute = path_absolute(path->logical, base, arena);
    struct stat facts;

    /* A missing secret file is not an error here. It is reported by name when a job reads it. */
    if (text_equal(path->access, ACCESS_SECRET)) {
        path->canonical = path_canonical_or_planned(absolute, arena);
        return 0;
    }
    path->canonical = path_canonical(absolute, arena);
    if (path->canonical == NULL || stat(path->canonical, &facts) < 0 || !S_ISDIR(facts.st_mode))
        return error_set(error, ERROR_DIRECTORY_MISSING, path->logical, profile);
    return 0;
}

int confirmation_resolve(const char *name, const PbProfile *profile, Bytes packed,
                         const char *config_path, struct arena *arena,
                         PbConfirmation **ret_confirmation, struct error *error)
{
    PbConfirmation *confirmation = rights_paths(profile, arena);
    const char *base = path_folder(config_path, arena);

    confirmation->profile = (char *)name;
    confirmation->fingerprint = digest_of(packed, arena_take(arena, DIGEST_TEXT_SIZE));
    confirmation->config_path = arena_string(arena, config_path);
    for (size_t i = 0; i < confirmation->n_paths; i++)
        if (path_resolve(confirmation->paths[i], name, base, arena, error) < 0)
            return -ENOENT;
    *ret_confirmation = confirmation;
    return 0;
}

int confirmation_check(const struct record_file *record_file, const PbConfirmation *resolved,
                       struct error *error)
{
    const PbConfirmation *confirmed = record_file_find(record_file, resolved->profile);

    if (confirmed == NULL)
        return error_set(error, ERROR_RESOLUTION_UNCONFIRMED, resolved->profile);

    bool is_same = text_equal(confirmed->fingerprint, resolved->fingerprint) &&
                   confirmed->n_paths == resolved->n_paths;
    for (size_t i = 0; is_same && i < resolved->n_paths; i++)
        is_same = text_equal(confirmed->paths[i]->canonical, resolved->paths[i]->canonical) &&
                  text_equal(confirmed->paths[i]->access, resolved->paths[i]->access);
    return is_same ? 0 : error_set(error, ERROR_RESOLUTION_CHANGED, resolved->profile);
}
