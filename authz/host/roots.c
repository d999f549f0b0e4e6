#include "authz/host/roots.h"

#include <limits.h>

#include "authz/policy/policy.h"
#include "authz/policy/rights.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"
#include "proto/link/address.h"

/* This is the number of symbolic links that Linux follows in one path. */
#define LINKS_MAX 40

struct protected_paths protected_paths_of(const struct locations *locations, struct arena *arena)
{
    const char *config = locations_config(locations, arena);
    struct protected_paths protected_paths = {
        .config_path = config != NULL ? path_absolute(config, NULL, arena) : NULL};

    string_list_add(&protected_paths.secret_paths, arena, "%s", locations_state(locations, arena));
    if (locations->token_file != NULL)
        string_list_add(&protected_paths.secret_paths, arena, "%s",
                        path_absolute(locations->token_file, NULL, arena));
    /* A broker on this host may use a different state folder from the worker's, so its folder is
     * protected too. */
    const char *broker = text_or_empty(locations_named_broker(locations));
    if (text_starts_with(broker, ADDRESS_IPC) && text_ends_with(broker, "/broker.sock"))
        string_list_add(
            &protected_paths.secret_paths, arena, "%s",
            path_folder(path_absolute(broker + strlen(ADDRESS_IPC), NULL, arena), arena));

    AUTO_FREE char *launcher = program_path("sandgate-launcher");
    protected_paths.program_folder = path_folder(launcher, arena);
    protected_paths.cache_folder = locations_user_cache(arena);
    return protected_paths;
}

void roots_add(struct roots *roots, const char *logical, const char *path, unsigned rights)
{
    struct root root = {logical, path, rights};
    size_t at = 0;

    while (at < roots->count && strcmp(roots->items[at].path, path) < 0)
        at++;
    if (at < roots->count && text_equal(roots->items[at].path, path)) {
        roots->items[at].rights |= rights;
        return;
    }
    ARENA_APPEND(roots->arena, roots->items, roots->count, root);
    memmove(roots->items + at + 1, roots->items + at, (roots->count - 1 - at) * sizeof(root));
    roots->items[at] = root;
}

void roots_add_confirmed(struct roots *roots, const PbConfirmation *confirmation)
{
    for (size_t i = 0; i < confirmation->n_paths; i++) {
        const PbResolvedPath *path = confirmation->paths[i];

        if (rights_of_access(path->access) != 0)
            roots_add(roots, path->logical, path->canonical, rights_of_access(path->access));
    }
}

const struct root *roots_find(const struct roots *roots, const char *path, unsigned rights)
{
    for (const struct root *root = roots->items; root != NULL && root < roots->items + roots->count;
         root++)
        if ((root->rights & rights) == rights && path_is_within(path, root->path))
            return root;
    return NULL;
}

/* Protects the file that a path resolves to, and every symbolic link on the way. A job that could
 * replace one of those links could substitute another file. */
static void path_guard(struct string_list *guarded, const char *path, struct arena *arena)
{
    char *rest = arena_string(arena, path);
    const char *reached = "/";
    char target[PATH_MAX];

    for (int links = 0; rest != NULL && links < LINKS_MAX;) {
        const char *place = path_absolute(strsep(&rest, "/"), reached, arena);
        ssize_t length = readlink(place, target, sizeof(target));

        if (length < 0) {
            reached = text_ends_with(place, "/..") ? path_folder(reached, arena) : place;
            continue;
        }
        string_list_add(guarded, arena, "%s", place);
        rest = arena_format(arena, "%.*s/%s", (int)length, target, text_or_empty(rest));
        reached = target[0] == '/' ? "/" : reached;
        links++;
    }
    string_list_add(guarded, arena, "%s", reached);
}

static bool root_is_the_kernels(const struct root *root)
{
    static const char *const folders[] = {"/proc", "/sys", "/dev", "/sandbox"};

    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (path_is_within(root->path, folders[i]) && !text_starts_with(root->path, "/dev/shm/"))
            return true;
    return text_equal(root->path, "/");
}

static bool root_overlaps(const struct root *root, const struct string_list *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_is_within(root->path, paths->items[i]) ||
            path_is_within(paths->items[i], root->path))
            return true;
    return false;
}

static bool root_is_protected(const struct root *root, const struct string_list *secret,
                              const struct string_list *settings, const struct string_list *caches)
{
    if (root_overlaps(root, secret) ||
        ((root->rights & RIGHT_WRITE) && root_overlaps(root, caches)))
        return true;
    for (size_t i = 0; i < settings->count; i++)
        if ((root->rights & RIGHT_WRITE) && path_is_within(settings->items[i], root->path))
            return true;
    return root_is_the_kernels(root);
}

int roots_check(const struct roots *roots, const struct protected_paths *protected_paths,
                struct error *error)
{
    struct arena *arena = roots->arena;
    struct string_list secret = {0};
    struct string_list settings = {0};
    struct string_list caches = {0};

    for (size_t i = 0; i < protected_paths->secret_paths.count; i++)
        path_guard(&secret, protected_paths->secret_paths.items[i], arena);
    if (protected_paths->program_folder != NULL)
        string_list_add(&settings, arena, "%s", protected_paths->program_folder);
    if (protected_paths->cache_folder != NULL)
        path_guard(&caches, protected_paths->cache_folder, arena);
    if (protected_paths->config_path != NULL) {
        path_guard(&settings, protected_paths->config_path, arena);
        path_guard(
            &settings,
            path_join(path_folder(protected_paths->config_path, arena), LOCAL_CONFIG_NAME, arena),
            arena);
    }

    for (size_t i = 0; i < roots->count; i++) {
        const struct root *root = &roots->items[i];

        if (root_is_protected(root, &secret, &settings, &caches))
            return error_set(error, ERROR_ROOT_PROTECTED, root->logical);
        for (const struct root *parent = roots->items; parent < root; parent++)
            if (path_is_within(root->path, parent->path) && (parent->rights & ~root->rights) != 0)
                return error_set(error, ERROR_ROOT_NARROWER, root->logical, parent->logical);
    }
    return 0;
}
