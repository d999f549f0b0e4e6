#include "clients/cli/images/depot.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/path.h"
#include "base/removal.h"
#include "base/text.h"
#include "clients/cli/images/source.h"
#include "clients/cli/images/unpack.h"
#include "proto/id_map.h"
#include "proto/image.h"
#include "proto/locations.h"

#define DRAFT_NAME "draft"

/* How many names it has. */
static size_t digest_count(const struct depot *depot, const char *digest)
{
    size_t count = 0;

    for (size_t i = 0; i < depot->ledger.count; i++)
        count += text_equal(((const PbImage *)depot->ledger.records[i])->digest, digest);
    return count;
}

static int strays_remove(void *context)
{
    struct depot *depot = context;
    struct words names = {0};
    int status = id_map_enter(depot->ids);

    /* Where user namespaces are forbidden, we have only files of our own. */
    if (status == 0 || depot->ids->other_count == 0)
        status = folder_list(depot->lock_fd, ".", depot->arena, 2 * IMAGES_MAX, &names.items,
                             &names.count);
    for (size_t i = 0; status == 0 && i < names.count; i++)
        if (digest_count(depot,
                         arena_format(depot->arena, IMAGE_DIGEST_PREFIX "%s", names.items[i])) == 0)
            status = tree_remove(depot->lock_fd, names.items[i]);
    return status;
}

static int depot_sweep(struct depot *depot, struct error *error)
{
    if (ledger_refresh(&depot->ledger, error) < 0)
        return -EINVAL;

    int status = child_run(strays_remove, depot);
    return status < 0 ? error_set_file(error, "clear up", depot->folder, status) : 0;
}

int depot_init(struct depot *depot, const char *state_path, struct arena *arena,
               struct error *error)
{
    const char *folder = path_join(state_path, IMAGES_FOLDER_NAME, arena);
    int status = locations_state_make(state_path);

    struct stat facts;

    *depot = (struct depot){arena, {&images_type, state_path}, .lock_fd = -1};
    /* What we made would be of no use to that user's worker. */
    if (stat(state_path, &facts) == 0 && facts.st_uid != geteuid())
        return error_set(error, ERROR_INVALID_VALUE, state_path, "belongs to another user",
                         "Run this as the worker's user");
    if (status == 0)
        status = folder_make(AT_FDCWD, folder, S_IRWXU);
    if (status < 0)
        return error_set_file(error, "create", folder, status);

    depot->folder = path_canonical(folder, arena);
    depot->lock_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (depot->folder == NULL || depot->lock_fd < 0 || flock(depot->lock_fd, LOCK_EX) < 0)
        return error_set_file(error, "lock", folder, errno_status(-1));

    depot->ids = images_choose_ids(arena);
    return depot_sweep(depot, error);
}

void depot_done(struct depot *depot)
{
    ledger_done(&depot->ledger);
    fd_release(&depot->lock_fd);
}

static void progress_tell(const char *text)
{
    if (isatty(STDERR_FILENO))
        log_line("%s", text);
}

static int files_install(struct depot *depot, struct workshop *workshop, const char *digest)
{
    const char *folder = image_folder(depot->ledger.state_path, digest, depot->arena);

    progress_tell("Unpacking it.");
    if (unpack_files(workshop) < 0)
        return -EINVAL;

    unlink(path_join(workshop->folder, SOURCE_LINK_NAME, depot->arena));
    if (rename(workshop->folder, folder) < 0 || syncfs(depot->lock_fd) < 0)
        return error_set_file(workshop->error, "create", folder, errno_status(-1));
    return 0;
}

static int image_make(struct depot *depot, PbImage *image, bool is_insecure, struct error *error)
{
    struct arena *arena = depot->arena;
    struct workshop workshop = {arena, error, image->source,
                                path_join(depot->folder, DRAFT_NAME, arena), depot->ids};
    const PbImage *earlier = ledger_find(&depot->ledger, image->name);

    if (earlier == NULL && depot->ledger.count >= IMAGES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "images", "1024", "Remove some first");
    if (mkdir(workshop.folder, S_IRWXU) < 0)
        return error_set_file(error, "create", workshop.folder, errno_status(-1));

    progress_tell("Copying the image.");
    if (source_fetch(&workshop, is_insecure) < 0 || unpack_describe(&workshop, image) < 0)
        return -EINVAL;
    if (earlier != NULL && !text_equal(earlier->digest, image->digest))
        return error_set(error, ERROR_IMAGE_EXISTS, image->name);
    if (earlier != NULL) {
        *image = *(PbImage *)message_copy(arena, earlier);
        return 0;
    }
    if (digest_count(depot, image->digest) == 0 &&
        files_install(depot, &workshop, image->digest) < 0)
        return -EINVAL;

    image->source = text_from_bytes(arena, image->source, strlen(image->source));
    image->created_at = clock_format(clock_calendar_ms(), arena_take(arena, CLOCK_TEXT_SIZE));
    return ledger_change(&depot->ledger, (void *[]){image}, 1, NULL, error);
}

int depot_add(struct depot *depot, PbImage *image, bool is_insecure, struct error *error)
{
    struct error later_error;
    int status = image_make(depot, image, is_insecure, error);
    int sweep_status = depot_sweep(depot, status < 0 ? &later_error : error);

    return status < 0 ? status : sweep_status;
}

int depot_remove(struct depot *depot, const char *name, struct error *error)
{
    const PbImage *image = images_find(&depot->ledger, name);
    AUTO_FD int lock_fd = -1;

    if (image == NULL)
        return error_set(error, ERROR_INVALID_VALUE, name, "is not an image on this host",
                         "'sandgate image list' shows those that are");

    const char *folder = image_folder(depot->ledger.state_path, image->digest, depot->arena);
    if (digest_count(depot, image->digest) == 1 &&
        image_lock(folder, LOCK_EX, &lock_fd) == -EWOULDBLOCK)
        return error_set(error, ERROR_IMAGE_IN_USE, name);
    if (ledger_change(&depot->ledger, NULL, 0, image->name, error) < 0)
        return -EINVAL;
    return depot_sweep(depot, error);
}
