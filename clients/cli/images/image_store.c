#include "clients/cli/images/image_store.h"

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
#include "proto/model/id_map.h"
#include "proto/model/image.h"
#include "proto/options/locations.h"

#define TEMPORARY_NAME "draft"

/* Returns how many names the image with that digest has. */
static size_t digest_count(const struct image_store *store, const char *digest)
{
    size_t count = 0;

    for (size_t i = 0; i < store->record_file.count; i++)
        count += text_equal(((const PbImage *)store->record_file.records[i])->digest, digest);
    return count;
}

static int orphans_remove(void *context)
{
    struct image_store *store = context;
    struct string_list names = {0};
    int status = id_map_enter(store->ids);

    /* If the user namespace could not be entered, the clean-up can still go on when all files
     * belong to this user. */
    if (status == 0 || store->ids->other_count == 0)
        status = folder_list(store->lock_fd, ".", store->arena, 2 * IMAGES_MAX, &names.items,
                             &names.count);
    for (size_t i = 0; status == 0 && i < names.count; i++)
        if (digest_count(store,
                         arena_format(store->arena, IMAGE_DIGEST_PREFIX "%s", names.items[i])) == 0)
            status = tree_remove(store->lock_fd, names.items[i]);
    return status;
}

static int image_store_sweep(struct image_store *store, struct error *error)
{
    if (record_file_refresh(&store->record_file, error) < 0)
        return -EINVAL;

    int status = child_run(orphans_remove, store);
    return status < 0 ? error_set_file(error, "clear up", store->folder, status) : 0;
}

int image_store_init(struct image_store *store, const char *state_path, struct arena *arena,
                     struct error *error)
{
    const char *folder = path_join(state_path, IMAGES_FOLDER_NAME, arena);
    int status = locations_state_make(state_path);

    struct stat facts;

    *store = (struct image_store){arena, {&images_type, state_path}, .lock_fd = -1};
    /* Another user's state folder is refused, because that user's worker could not use the files
     * made here. */
    if (stat(state_path, &facts) == 0 && facts.st_uid != geteuid())
        return error_set(error, ERROR_INVALID_VALUE, state_path, "belongs to another user",
                         "Run this as the worker's user");
    if (status == 0)
        status = folder_make(AT_FDCWD, folder, S_IRWXU);
    if (status < 0)
        return error_set_file(error, "create", folder, status);

    store->folder = path_canonical(folder, arena);
    store->lock_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->folder == NULL || store->lock_fd < 0 || flock(store->lock_fd, LOCK_EX) < 0)
        return error_set_file(error, "lock", folder, errno_status(-1));

    store->ids = images_choose_ids(arena);
    return image_store_sweep(store, error);
}

void image_store_done(struct image_store *store)
{
    record_file_done(&store->record_file);
    fd_release(&store->lock_fd);
}

static void progress_tell(const char *text)
{
    if (isatty(STDERR_FILENO))
        log_line("%s", text);
}

static int files_install(struct image_store *store, struct image_import *import, const char *digest)
{
    const char *folder = image_folder(store->record_file.state_path, digest, store->arena);

    progress_tell("Unpacking it.");
    if (unpack_files(import) < 0)
        return -EINVAL;

    unlink(path_join(import->folder, SOURCE_LINK_NAME, store->arena));
    if (rename(import->folder, folder) < 0 || syncfs(store->lock_fd) < 0)
        return error_set_file(import->error, "create", folder, errno_status(-1));
    return 0;
}

static int image_make(struct image_store *store, PbImage *image, bool is_insecure,
                      struct error *error)
{
    struct arena *arena = store->arena;
    struct image_import import = {arena, error, image->source,
                                  path_join(store->folder, TEMPORARY_NAME, arena), store->ids};
    const PbImage *earlier = record_file_find(&store->record_file, image->name);

    if (earlier == NULL && store->record_file.count >= IMAGES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "images", "1024", "Remove some first");
    if (mkdir(import.folder, S_IRWXU) < 0)
        return error_set_file(error, "create", import.folder, errno_status(-1));

    progress_tell("Copying the image.");
    if (source_fetch(&import, is_insecure) < 0 || unpack_describe(&import, image) < 0)
        return -EINVAL;
    if (earlier != NULL && !text_equal(earlier->digest, image->digest))
        return error_set(error, ERROR_IMAGE_EXISTS, image->name);
    if (earlier != NULL && earlier->process != NULL) {
        *image = *(PbImage *)message_copy(arena, earlier);
        return 0;
    }
    if (digest_count(store, image->digest) == 0 && files_install(store, &import, image->digest) < 0)
        return -EINVAL;

    if (unpack_remove_capabilities(
            &import, image_folder(store->record_file.state_path, image->digest, arena)) < 0)
        return -EINVAL;
    image->source = text_from_bytes(arena, image->source, strlen(image->source));
    image->created_at = clock_format(clock_calendar_ms(), arena_take(arena, CLOCK_TEXT_SIZE));
    return record_file_change(&store->record_file, (void *[]){image}, 1, NULL, error);
}

int image_store_add(struct image_store *store, PbImage *image, bool is_insecure,
                    struct error *error)
{
    struct error later_error;
    int status = image_make(store, image, is_insecure, error);
    int sweep_status = image_store_sweep(store, status < 0 ? &later_error : error);

    return status < 0 ? status : sweep_status;
}

int image_store_remove(struct image_store *store, const char *name, struct error *error)
{
    const PbImage *image = images_find(&store->record_file, name);
    AUTO_FD int lock_fd = -1;

    if (image == NULL)
        return error_set(error, ERROR_INVALID_VALUE, name, "is not an image on this host",
                         "'sandgate image list' shows those that are");

    const char *folder = image_folder(store->record_file.state_path, image->digest, store->arena);
    if (digest_count(store, image->digest) == 1 &&
        image_lock(folder, LOCK_EX, &lock_fd) == -EWOULDBLOCK)
        return error_set(error, ERROR_IMAGE_IN_USE, name);
    if (record_file_change(&store->record_file, NULL, 0, image->name, error) < 0)
        return -EINVAL;
    return image_store_sweep(store, error);
}
