#include "workers/launcher/disk/memory_image.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/path.h"
#include "base/removal.h"
#include "base/string_list.h"
#include "base/text.h"
#include "workers/launcher/disk/usage.h"

#define LOSS_NAME "lost"
#define EXPECTED_LOSS_PATH MEMORY_STOPPED_PATH "/" LOSS_NAME
#define FILES_MAX 64
#define FILE_MODE 0444

/* A supervisor may write the first kind of image while the archiver removes one of the second. */
static const char *draft_of(const char *path)
{
    return text_equal(path, MEMORY_STOPPED_PATH) ? "stopped.new" : "memory.new";
}

int memory_image_lock(int folder_fd, int *ret_fd)
{
    *ret_fd = openat(folder_fd, MEMORY_SAVING_PATH, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*ret_fd < 0)
        return errno == ENOENT ? 0 : -errno;
    return errno_status(flock(*ret_fd, LOCK_EX));
}

static bool part_exists(int folder_fd, const char *path, const char *name)
{
    AUTO_FREE char *whole = string_format("%s/%s", path, name);

    return faccessat(folder_fd, whole, F_OK, AT_EACCESS) == 0;
}

bool memory_image_exists(int folder_fd, const char *path)
{
    return part_exists(folder_fd, path, MEMORY_VERSION_NAME) ||
           part_exists(folder_fd, path, LOSS_NAME);
}

const char *memory_image_read_loss(int folder_fd, const char *path, struct arena *arena)
{
    char *reason = NULL;

    file_read(folder_fd, path_join(path, LOSS_NAME, arena), arena, KIB, &reason, NULL);
    return reason != NULL && *reason == '\0'
               ? "the sandbox or its worker ended before they were saved"
               : reason;
}

bool memory_image_expects_loss(int folder_fd)
{
    struct stat facts;

    return fstatat(folder_fd, EXPECTED_LOSS_PATH, &facts, 0) == 0 && facts.st_size == 0;
}

void memory_image_forget_loss(int folder_fd)
{
    tree_remove(folder_fd, MEMORY_STOPPED_PATH);
}

int64_t memory_image_bytes(int folder_fd, const char *path)
{
    struct disk_amount used = {0};

    disk_measure(folder_fd, path, NULL, &used);
    return used.of[DISK_BYTES];
}

static int path_flush(int folder_fd, const char *path)
{
    AUTO_FD int fd = openat(folder_fd, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    return errno_status(fd < 0 ? fd : fsync(fd));
}

/* The note is flushed, because it is for the case that the host dies. */
void memory_image_expect_loss(int folder_fd)
{
    if (part_exists(folder_fd, MEMORY_STOPPED_PATH, LOSS_NAME) ||
        folder_make_parents(folder_fd, EXPECTED_LOSS_PATH, S_IRWXU) < 0 ||
        file_create(folder_fd, EXPECTED_LOSS_PATH, FILE_MODE, "", 0) < 0)
        return;
    path_flush(folder_fd, EXPECTED_LOSS_PATH);
    path_flush(folder_fd, MEMORY_STOPPED_PATH);
    path_flush(folder_fd, HELD_CHECKPOINTS_NAME);
}

static int files_link(int from_folder_fd, const char *from_path, int folder_fd, const char *path,
                      bool flushes)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list names = {0};
    int status =
        folder_list(from_folder_fd, from_path, arena, FILES_MAX, &names.items, &names.count);

    for (size_t i = 0; status == 0 && i < names.count; i++) {
        const char *link = path_join(path, names.items[i], arena);

        status = errno_status(linkat(from_folder_fd, path_join(from_path, names.items[i], arena),
                                     folder_fd, link, 0));
        if (status == 0 && flushes)
            status = path_flush(folder_fd, link);
    }
    return status;
}

static int loss_write(int folder_fd, const char *path, const char *reason)
{
    AUTO_FREE char *whole = string_format("%s/" LOSS_NAME, path);

    return file_create(folder_fd, whole, FILE_MODE, reason, strlen(reason));
}

/* The image is renamed first, so that a part of it is never taken for the whole. */
int memory_image_remove(int folder_fd, const char *path)
{
    AUTO_ARENA struct arena *arena = arena_new();

    tree_remove(folder_fd, draft_of(path));
    if (renameat(folder_fd, path, folder_fd, draft_of(path)) < 0)
        return errno == ENOENT ? 0 : -errno;
    tree_remove(folder_fd, draft_of(path));
    return path_flush(folder_fd, path_folder(path, arena));
}

static int draft_begin(int folder_fd, const char *path)
{
    int status = folder_make_parents(folder_fd, path, S_IRWXU);

    tree_remove(folder_fd, draft_of(path));
    return status < 0 ? status : errno_status(mkdirat(folder_fd, draft_of(path), S_IRWXU));
}

static int draft_commit(int folder_fd, const char *path, int status)
{
    AUTO_ARENA struct arena *arena = arena_new();

    if (status == 0)
        status = path_flush(folder_fd, draft_of(path));
    if (status == 0)
        status = errno_status(renameat2(folder_fd, draft_of(path), folder_fd, path,
                                        part_exists(folder_fd, path, ".") ? RENAME_EXCHANGE : 0));
    if (status == 0)
        status = path_flush(folder_fd, path_folder(path, arena));
    tree_remove(folder_fd, draft_of(path));
    if (status < 0)
        memory_image_remove(folder_fd, path);
    return status;
}

int memory_image_copy(int from_folder_fd, const char *from_path, int folder_fd, const char *path)
{
    int status = draft_begin(folder_fd, path);

    if (status == 0)
        status = files_link(from_folder_fd, from_path, folder_fd, draft_of(path), true);
    return draft_commit(folder_fd, path, status);
}

int memory_image_write_loss(int folder_fd, const char *path, const char *reason)
{
    int status = draft_begin(folder_fd, path);

    if (status == 0)
        status = loss_write(folder_fd, draft_of(path), reason);
    return draft_commit(folder_fd, path, status);
}

int memory_image_stage(int folder_fd, const char *from_path)
{
    memory_image_unstage(folder_fd);
    return files_link(folder_fd, from_path, folder_fd, MEMORY_SAVING_PATH, false);
}

int memory_image_stage_loss(int folder_fd, const char *reason)
{
    memory_image_unstage(folder_fd);
    return loss_write(folder_fd, MEMORY_SAVING_PATH, reason);
}

void memory_image_unstage(int folder_fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list names = {0};

    folder_list(folder_fd, MEMORY_SAVING_PATH, arena, FILES_MAX, &names.items, &names.count);
    for (size_t i = 0; i < names.count; i++)
        tree_remove(folder_fd, path_join(MEMORY_SAVING_PATH, names.items[i], arena));
}
