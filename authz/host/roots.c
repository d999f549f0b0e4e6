#include "authz/host/roots.h"

#include "authz/policy/policy.h"
#include "authz/rights.h"
#include "base/path.h"
#include "base/text.h"

struct sanctum sanctum_of(const struct locations *locations, struct arena *arena)
{
    const char *config = locations_config(locations, arena);
    struct sanctum sanctum = {.config_path =
                                  config != NULL ? path_absolute(config, NULL, arena) : NULL};

    words_add(&sanctum.secret_paths, arena, "%s", locations_state(locations, arena));
    if (locations->token_file != NULL)
        words_add(&sanctum.secret_paths, arena, "%s",
                  path_absolute(locations->token_file, NULL, arena));
    return sanctum;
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

/* Both as it is written and where it leads, since a job that can change a link on the way to a
 * file can change the file. */
static void path_guard(struct words *guarded, const char *path, struct arena *arena)
{
    words_add(guarded, arena, "%s", path);
    words_add(guarded, arena, "%s", path_canonical_or_planned(path, arena));
}

static bool root_is_the_kernels(const struct root *root)
{
    static const char *const folders[] = {"/proc", "/sys", "/dev", "/sandbox"};

    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (path_is_within(root->path, folders[i]) && !text_starts_with(root->path, "/dev/shm/"))
            return true;
    return text_equal(root->path, "/");
}

static bool root_is_protected(const struct root *root, const struct words *secret,
                              const struct words *settings)
{
    for (size_t i = 0; i < secret->count; i++)
        if (path_is_within(root->path, secret->items[i]) ||
            path_is_within(secret->items[i], root->path))
            return true;
    for (size_t i = 0; i < settings->count; i++)
        if ((root->rights & RIGHT_WRITE) && path_is_within(settings->items[i], root->path))
            return true;
    return root_is_the_kernels(root);
}

int roots_check(const struct roots *roots, const struct sanctum *sanctum, struct error *error)
{
    struct arena *arena = roots->arena;
    struct words secret = {0};
    struct words settings = {0};

    for (size_t i = 0; i < sanctum->secret_paths.count; i++)
        path_guard(&secret, sanctum->secret_paths.items[i], arena);
    if (sanctum->config_path != NULL) {
        path_guard(&settings, sanctum->config_path, arena);
        path_guard(&settings,
                   path_join(path_folder(sanctum->config_path, arena), LOCAL_CONFIG_NAME, arena),
                   arena);
    }

    for (size_t i = 0; i < roots->count; i++) {
        const struct root *root = &roots->items[i];

        if (root_is_protected(root, &secret, &settings))
            return error_set(error, ERROR_ROOT_PROTECTED, root->logical);
        for (const struct root *parent = roots->items; parent < root; parent++)
            if (path_is_within(root->path, parent->path) && (parent->rights & ~root->rights) != 0)
                return error_set(error, ERROR_ROOT_NARROWER, root->logical, parent->logical);
    }
    return 0;
}
