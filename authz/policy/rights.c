#include "authz/policy/rights.h"

#include <limits.h>

#include "authz/policy/image_rules.h"
#include "authz/policy/network.h"
#include "authz/policy/values.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

#define LIST_MAX 64
#define ALIAS_BYTES_MAX 64
#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define VARIABLE_CHARACTERS LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"

/* The first value in each list is the default. */
static const char *const workspace_accesses[] = {"readonly", "development", NULL};
static const char *const mount_accesses[] = {"read_only", "read_write", "read_write_delete", NULL};

unsigned rights_of_access(const char *access)
{
    static const struct {
        const char *access;
        unsigned rights;
    } table[] = {
        {"readonly", RIGHT_READ},
        {"development", RIGHT_READ | RIGHT_WRITE | RIGHT_DELETE | RIGHT_EXECUTE},
        {"read_only", RIGHT_READ},
        {"read_write", RIGHT_READ | RIGHT_WRITE},
        {"read_write_delete", RIGHT_READ | RIGHT_WRITE | RIGHT_DELETE},
    };

    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (text_equal(table[i].access, access))
            return table[i].rights;
    return 0;
}

static void path_add(PbConfirmation *list, char *logical, const char *access, struct arena *arena)
{
    PbResolvedPath *path = pb_resolved_path_new(arena);

    path->logical = logical;
    path->access = (char *)access;
    ARENA_APPEND(arena, list->paths, list->n_paths, path);
}

static int secret_compare(const void *left, const void *right)
{
    return strcmp((*(PbProfileSecretsEntry *const *)left)->key,
                  (*(PbProfileSecretsEntry *const *)right)->key);
}

static PbProfileSecretsEntry **secrets_sort(const PbProfile *profile, struct arena *arena)
{
    size_t size = sizeof(*profile->secrets);
    PbProfileSecretsEntry **sorted =
        arena_copy(arena, (void *)profile->secrets, profile->n_secrets * size);

    qsort((void *)sorted, profile->n_secrets, size, secret_compare);
    return sorted;
}

PbConfirmation *rights_paths(const PbProfile *profile, struct arena *arena)
{
    PbConfirmation *list = pb_confirmation_new(arena);
    PbProfileSecretsEntry **secrets = secrets_sort(profile, arena);

    for (size_t i = 0; i < profile->n_workspaces; i++)
        path_add(list, profile->workspaces[i],
                 text_is_empty(profile->access) ? workspace_accesses[0] : profile->access, arena);
    for (size_t i = 0; i < profile->n_mounts; i++) {
        const PbMount *mount = profile->mounts[i];

        path_add(list, mount->path,
                 text_is_empty(mount->access) ? mount_accesses[0] : mount->access, arena);
    }
    for (size_t i = 0; i < profile->n_secrets; i++)
        path_add(list, secrets[i]->value != NULL ? secrets[i]->value->file : "", ACCESS_SECRET,
                 arena);
    return list;
}

bool rights_list_programs(const PbProfile *profile)
{
    return profile->executables != NULL || profile->shells != NULL;
}

struct string_list rights_programs(const PbProfile *profile, struct arena *arena)
{
    const PbNameSet *sets[] = {profile->executables, profile->shells};
    struct string_list programs = {0};

    for (size_t i = 0; i < COUNT_OF(sets); i++)
        for (size_t j = 0; sets[i] != NULL && j < sets[i]->n_names; j++)
            ARENA_APPEND(arena, programs.items, programs.count, sets[i]->names[j]);
    return programs;
}

int alias_check(const char *path, const char *alias, struct error *error)
{
    size_t length = strlen(alias);

    if (length > ALIAS_BYTES_MAX || strspn(alias, LOWER_CASE_AND_DIGITS) == 0 ||
        strspn(alias, LOWER_CASE_AND_DIGITS "._-") != length)
        return error_set(
            error, ERROR_INVALID_VALUE, path, "has something that is not an alias",
            "Use a name like python3: up to 64 lower-case letters, digits and ._-, not a path");
    return 0;
}

static int programs_validate(const PbProfile *profile, const char *path, struct arena *arena,
                             struct error *error)
{
    struct string_list programs = rights_programs(profile, arena);
    size_t executable_count = profile->executables != NULL ? profile->executables->n_names : 0;

    if (programs.count > LIST_MAX)
        return error_set(error, ERROR_TOO_LARGE, arena_format(arena, "%s.executables", path), "64",
                         "List only the programs that jobs start with");
    for (size_t i = 0; i < programs.count; i++) {
        const char *key =
            arena_format(arena, "%s.%s", path, i < executable_count ? "executables" : "shells");

        if (alias_check(key, programs.items[i], error) < 0)
            return -EINVAL;
        if (string_list_has(&(struct string_list){programs.items, i}, programs.items[i]))
            return error_set(error, ERROR_INVALID_VALUE, key, "repeats a program",
                             "List each once, under 'executables' or under 'shells'");
    }
    return 0;
}

static int paths_validate(const PbProfile *profile, const char *path, struct arena *arena,
                          struct error *error)
{
    const PbConfirmation *list = rights_paths(profile, arena);

    if (list->n_paths > LIST_MAX)
        return error_set(error, ERROR_TOO_LARGE, path, "64 paths",
                         "Name folders that hold several");
    for (size_t i = 0; i < list->n_paths; i++) {
        const char *logical = list->paths[i]->logical;

        if (text_is_empty(logical) || strlen(logical) >= PATH_MAX || logical[0] == '~')
            return error_set(error, ERROR_INVALID_VALUE, path,
                             "has a path that is empty, too long or starts with ~",
                             "Write it in full, or relative to the configuration's folder");
        if (profile->safety != NULL && profile->safety->require_checkpoints &&
            (rights_of_access(list->paths[i]->access) & RIGHT_WRITE))
            return error_set(error, ERROR_INVALID_VALUE,
                             arena_format(arena, "%s.safety.require_checkpoints", path),
                             "cannot hold, since no checkpoint covers a writable host folder",
                             "Make the folders read-only, or remove this rule");
    }
    return 0;
}

static int images_validate(const PbProfile *profile, const char *path, struct arena *arena,
                           struct error *error)
{
    bool lists_images = profile->images != NULL && profile->images->n_names > 0;

    if ((lists_images || !text_is_empty(profile->image)) && rights_list_programs(profile))
        return error_set(error, ERROR_INVALID_VALUE,
                         arena_format(arena, "%s.%s", path, lists_images ? "images" : "image"),
                         "cannot go with 'executables' or 'shells', which pin the host's programs",
                         "Pin the image by its digest instead, or use two profiles");
    return image_rules_validate(profile, path, error);
}

static int secret_validate(const PbProfile *profile, const PbProfileSecretsEntry *entry,
                           const char *path, struct arena *arena, struct error *error)
{
    const char *key = arena_format(arena, "%s.secrets.%s", path, entry->key);
    const PbSecret *secret = entry->value != NULL ? entry->value : pb_secret_new(arena);
    PbNetwork *hosts = NULL;

    if (text_is_empty(entry->key) || entry->key[strspn(entry->key, VARIABLE_CHARACTERS)] != '\0')
        return error_set(error, ERROR_INVALID_VALUE, key, "is not a variable's name",
                         "Use letters, digits and _");
    if (secret->n_hosts + secret->n_headers == 0)
        return 0;
    if (secret->n_hosts == 0 ||
        network_from_shortcuts(secret->hosts, secret->n_hosts, arena, &hosts, error) < 0 ||
        network_is(hosts, NETWORK_PUBLIC))
        return error_set(error, ERROR_INVALID_VALUE, key, "does not have a list of hosts",
                         "Write it like hosts: [api.example.com, '*.example.org:443']");
    if (!network_is(profile->network, NETWORK_RESTRICTED) &&
        !network_is(profile->network, NETWORK_PUBLIC))
        return error_set(error, ERROR_INVALID_VALUE, key, "has hosts, but its jobs have no proxy",
                         "Set the profile's network.mode to restricted or public");
    return 0;
}

int rights_validate(const PbProfile *profile, const char *path, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    size_t chosen = 0;

    int status = setting_choose(arena_format(arena, "%s.access", path), profile->access,
                                workspace_accesses, &chosen, error);
    for (size_t i = 0; status == 0 && i < profile->n_mounts; i++)
        status = setting_choose(arena_format(arena, "%s.mounts[%zu].access", path, i),
                                profile->mounts[i]->access, mount_accesses, &chosen, error);
    for (size_t i = 0; status == 0 && i < profile->n_secrets; i++)
        status = secret_validate(profile, profile->secrets[i], path, arena, error);
    if (status < 0 || paths_validate(profile, path, arena, error) < 0 ||
        programs_validate(profile, path, arena, error) < 0 ||
        images_validate(profile, path, arena, error) < 0)
        return -EINVAL;
    return network_validate(profile->network, arena_format(arena, "%s.network", path), error);
}

bool rights_need_sandbox(const PbProfile *profile)
{
    return profile->n_workspaces + profile->n_mounts > 0 || profile->network != NULL;
}

Bytes rights_pack(const PbProfile *profile, struct arena *arena)
{
    PbProfile sorted = *profile;

    if (!rights_need_sandbox(profile) && !rights_list_programs(profile) &&
        profile->n_secrets == 0 && !profile->shared_proc)
        return bytes_of("", 0);
    sorted.secrets = secrets_sort(profile, arena);
    return message_pack(arena, &sorted);
}

/* Returns one string for each right on each path, so that two profiles can be compared as sets. */
static struct string_list paths_itemize(const PbProfile *profile, struct arena *arena)
{
    const PbConfirmation *list = rights_paths(profile, arena);
    struct string_list items = {0};

    for (size_t i = 0; i < list->n_paths; i++)
        for (unsigned right = RIGHT_READ; right <= RIGHT_EXECUTE; right *= 2)
            if ((rights_of_access(list->paths[i]->access) | RIGHT_READ) & right)
                string_list_add(
                    &items, arena, "%u on %s", right,
                    path_absolute(list->paths[i]->logical, "/(the configuration's folder)", arena));
    return items;
}

bool rights_cover(Bytes later, Bytes earlier)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const PbProfile *now = memory_require(message_unpack(arena, PB_PROFILE, later));
    const PbProfile *then = memory_require(message_unpack(arena, PB_PROFILE, earlier));
    struct string_list has = paths_itemize(now, arena);
    struct string_list had = paths_itemize(then, arena);

    for (size_t i = 0; i < had.count; i++)
        if (!string_list_has(&has, had.items[i]))
            return false;
    return network_covers(now->network, then->network);
}
