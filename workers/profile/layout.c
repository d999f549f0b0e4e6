#include "workers/profile/layout.h"

#include <sys/stat.h>

#include "authz/host/images.h"
#include "authz/policy/rights.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/model/image.h"
#include "workers/isolation/view.h"

/* Landlock lets a job delete in /tmp, and that right extends to anything mounted under /tmp. So if
 * a host folder there must not allow deletion, the host folders under /tmp are mounted under this
 * path instead, with links to them. */
#define ASIDE "/host"

static bool path_is_covered(const char *path)
{
    return path_is_within(path, "/tmp") || path_is_within(path, "/var/tmp") ||
           path_is_within(path, "/dev/shm");
}

static bool path_is_runtime(const char *path)
{
    return path_is_within(path, "/usr") || path_is_within(path, "/bin") ||
           path_is_within(path, "/sbin");
}

static bool root_forbids_deletion(const struct root *root)
{
    return (root->rights & (RIGHT_WRITE | RIGHT_DELETE)) == RIGHT_WRITE;
}

static void link_add(PbLayout *layout, const char *path, const char *target, struct arena *arena)
{
    PbLayoutLink *link = pb_layout_link_new(arena);

    link->path = (char *)path;
    link->target = (char *)target;
    link->is_covered = path_is_covered(path);
    ARENA_APPEND(arena, layout->links, layout->n_links, link);
}

void layout_add_name(PbLayout *layout, const char *logical, const char *canonical,
                     struct arena *arena)
{
    for (size_t i = 0; i < layout->n_links; i++)
        if (text_equal(layout->links[i]->path, logical))
            return;
    if (!text_equal(logical, canonical) && !path_is_runtime(logical))
        link_add(layout, logical, canonical, arena);
}

int layout_root_new(const char *path, unsigned rights, struct arena *arena, PbLayoutRoot **ret_root)
{
    PbLayoutRoot *root = pb_layout_root_new(arena);
    struct stat facts;

    if (stat(path, &facts) < 0)
        return errno_status(-1);

    root->host_path = root->path = (char *)path;
    root->is_file = !S_ISDIR(facts.st_mode);
    root->may_write = (rights & RIGHT_WRITE) != 0;
    root->may_delete = (rights & RIGHT_DELETE) != 0;
    root->may_execute = (rights & RIGHT_EXECUTE) != 0;
    root->device = facts.st_dev;
    root->inode = facts.st_ino;
    root->user = facts.st_uid;
    root->group = facts.st_gid;
    *ret_root = root;
    return 0;
}

static int root_add(PbLayout *layout, const struct roots *roots, const struct root *root,
                    bool sets_aside)
{
    struct arena *arena = roots->arena;
    bool is_outermost = roots_find(roots, root->path, 0) == root;
    bool is_aside = sets_aside && path_is_covered(root->path);
    PbLayoutRoot *added = NULL;
    int status = layout_root_new(root->path, root->rights, arena, &added);

    if (status < 0)
        return status;

    added->path = arena_format(arena, "%s%s", is_aside ? ASIDE : "", root->path);
    added->is_covered = is_outermost && path_is_covered(added->path);
    ARENA_APPEND(arena, layout->roots, layout->n_roots, added);
    if (is_aside && is_outermost)
        link_add(layout, root->path, added->path, arena);
    return 0;
}

int layout_complete(PbLayout *layout, const struct roots *roots, bool can_forbid_deletion,
                    struct error *error)
{
    PbLayoutLink **names = TAKE_POINTER(layout->links);
    size_t name_count = TAKE(layout->n_links, 0);
    bool sets_aside = false;

    for (size_t i = 0; i < roots->count; i++) {
        const struct root *root = &roots->items[i];

        if (root_forbids_deletion(root) && !can_forbid_deletion)
            return error_set(
                error, ERROR_ACCESS_UNENFORCEABLE, root->logical,
                "read_write needs Landlock, which the sandbox's kernel does not offer",
                "Use read_only or read_write_delete. Landlock is in Linux 5.19 and later, and not "
                "in gVisor");
        sets_aside |= root_forbids_deletion(root) && path_is_covered(root->path);
    }
    for (size_t i = 0; i < roots->count; i++) {
        int status = root_add(layout, roots, &roots->items[i], sets_aside);

        if (status < 0)
            return error_set_file(error, "open", roots->items[i].logical, status);
    }
    for (size_t i = 0; i < name_count; i++)
        if (roots_find(roots, names[i]->path, 0) == NULL)
            ARENA_APPEND(roots->arena, layout->links, layout->n_links, names[i]);
    return 0;
}

bool layout_overlaps(const PbLayout *layout, const char *path)
{
    bool overlaps = false;

    for (size_t i = 0; i < layout->n_roots; i++)
        overlaps |= path_is_within(path, layout->roots[i]->path) ||
                    path_is_within(layout->roots[i]->path, path);
    for (size_t i = 0; i < layout->n_links; i++)
        overlaps |= path_is_within(path, layout->links[i]->path) ||
                    path_is_within(layout->links[i]->path, path);
    return overlaps;
}

void layout_add_view(PbLayout *layout, PbView *view, struct arena *arena)
{
    if (!layout_overlaps(layout, path_join(SANDBOX_VIEWS_PATH, view->name, arena)) &&
        !layout_overlaps(layout, path_join(SANDBOX_HOME, view->folder, arena)))
        ARENA_APPEND(arena, layout->views, layout->n_views, view);
}

bool layout_add_login(PbLayout *layout, char *login, struct arena *arena)
{
    if (layout_overlaps(layout, path_join(SANDBOX_HOMES_PATH, login, arena)))
        return false;
    layout->login = login;
    return true;
}

static PbLayoutImage *image_describe(const PbLocalImage *local, const PbIdMap *ids,
                                     struct arena *arena)
{
    PbLayoutImage *image = pb_layout_image_new(arena);

    image->digest = local->digest;
    image->instance = local->instance;
    image->ids = (PbIdMap *)ids;
    image->allows_setuid = local->process != NULL;
    image->exposes_low_port = local->process != NULL && local->process->exposes_low_port;
    image->uses_host_programs = local->uses_host_programs;
    if (local->process == NULL)
        ARENA_APPEND(arena, image->layers, image->n_layers, IMAGE_FILES_PATH);
    for (size_t i = 0; i < local->n_layers; i++) {
        image->fills_tmp |= local->layers[i]->fills_tmp;
        image->fills_home |= local->layers[i]->fills_home;
        if (!image_repeats_layer(local->layers, local->n_layers, i))
            ARENA_APPEND(arena, image->layers, image->n_layers,
                         arena_format(arena, IMAGE_FILES_PATH "/%s/" LAYER_FILES_NAME,
                                      image_digest_digits(local->layers[i]->digest)));
    }
    return image;
}

int layout_add_image(PbLayout *layout, const PbLocalImage *image, const char *state_path,
                     const PbIdMap *ids, struct arena *arena, struct error *error)
{
    const char *folder = path_canonical(
        image->process != NULL
            ? path_join(state_path, IMAGES_FOLDER_NAME "/" LAYERS_FOLDER_NAME, arena)
            : path_join(image_folder(state_path, image->digest, arena), IMAGE_ROOT_NAME, arena),
        arena);
    PbLayoutRoot *files = NULL;

    for (size_t i = 0; i < layout->n_roots; i++) {
        PbLayoutRoot *root = layout->roots[i];

        /* Landlock lets a job delete in the image, and that right extends to anything mounted in
         * the image. */
        if (root->may_write && !root->may_delete)
            return error_set(error, ERROR_ACCESS_UNENFORCEABLE, basename(root->path),
                             "on an image, deletion cannot be kept from a folder that is written",
                             "Use read_only or read_write_delete");
        root->is_covered = true;
        for (size_t j = 0; j < i; j++)
            root->is_covered &= !path_is_within(root->path, layout->roots[j]->path);
    }
    for (size_t i = 0; i < layout->n_links; i++)
        layout->links[i]->is_covered = true;

    if (folder == NULL || layout_root_new(folder, RIGHT_READ | RIGHT_EXECUTE, arena, &files) < 0)
        return error_set(error, ERROR_IMAGE_MISSING, image->digest);
    files->path = IMAGE_FILES_PATH;
    files->is_image = true;
    ARENA_APPEND(arena, layout->roots, layout->n_roots, files);
    layout->image = image_describe(image, ids, arena);
    return 0;
}
