#include "workers/launcher/files/atomic_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/identifier.h"
#include "base/memory.h"
#include "workers/launcher/files/regular.h"

#define FILE_MODE 0644
#define LINKS_MAX 40
#define MOVED_BYTES ((off_t)(2 * MIB))
#define UNNAMED_FLAGS (O_TMPFILE | O_RDWR | O_CLOEXEC)

static const char *folder_of(const char *path, struct arena *arena)
{
    const char *slash = strrchr(path, '/');

    return slash == NULL ? "." : arena_copy(arena, path, (size_t)(slash - path) + 1);
}

/* The file that the links lead to need not exist. */
static const char *links_follow(const char *path, struct arena *arena)
{
    char target[PATH_MAX];
    ssize_t length;

    for (int i = 0; i < LINKS_MAX && (length = readlink(path, target, sizeof(target))) > 0; i++)
        path = arena_format(arena, "%s%s%.*s", *target == '/' ? "" : folder_of(path, arena),
                            *target == '/' ? "" : "/", (int)length, target);
    return path;
}

static const char *temporary_path_new(const struct atomic_file *draft)
{
    char suffix[16];

    identifier_random(suffix, sizeof(suffix));
    return arena_format(draft->arena, "%s/.sandgate-%s", folder_of(draft->path, draft->arena),
                        suffix);
}

static int old_open(struct atomic_file *draft, const char *path)
{
    int flags = O_WRONLY | (draft->mode == DRAFT_REPLACE ? O_NOFOLLOW : 0) |
                (draft->mode == DRAFT_APPEND ? O_APPEND : 0);
    int status = regular_open(AT_FDCWD, path, flags, &draft->old_fd, &draft->old);

    if (status == -ENOENT || (draft->mode == DRAFT_REPLACE && status != -EISDIR))
        return 0;
    return status;
}

/* Some file systems have no files without names. */
static int beside_open(struct atomic_file *draft)
{
    draft->fd = open(folder_of(draft->path, draft->arena), UNNAMED_FLAGS, FILE_MODE);
    if (draft->fd >= 0 || errno != EOPNOTSUPP || draft->is_in_place)
        return errno_status(draft->fd);

    const char *path = temporary_path_new(draft);
    draft->fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
    if (draft->fd >= 0)
        draft->temporary_path = path;
    return errno_status(draft->fd);
}

int atomic_file_open(struct atomic_file *draft, const char *path, enum atomic_file_mode mode)
{
    *draft = (struct atomic_file){-1, mode, arena_new(), .old_fd = -1};
    draft->path = mode == DRAFT_REPLACE ? path : links_follow(path, draft->arena);

    int status = old_open(draft, path);
    if (status < 0)
        return status;

    /* To rename a file to itself changes nothing, but shows whether it may be replaced. */
    draft->is_in_place =
        draft->old_fd >= 0 &&
        (mode == DRAFT_APPEND || (mode == DRAFT_OVERWRITE && draft->old.st_nlink > 1) ||
         rename(draft->path, draft->path) < 0);
    status = beside_open(draft);
    if (status == 0 || draft->old_fd < 0 || status == -ENOSPC || status == -EDQUOT)
        return status;
    draft->is_in_place = true;
    draft->fd = open("/tmp", UNNAMED_FLAGS, FILE_MODE);
    return errno_status(draft->fd);
}

/* The draft gives up its blocks as it goes, so the content never needs its room twice. */
static int content_move(const struct atomic_file *draft, off_t size)
{
    int status = 0;

    for (off_t at = 0; status == 0 && at < size; at += MOVED_BYTES) {
        status = fd_copy(draft->fd, draft->old_fd, (size_t)MIN(size - at, MOVED_BYTES));
        fallocate(draft->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, MOVED_BYTES);
    }
    return status;
}

/* Room is taken first where that is possible, and a failed append is taken back. */
static int old_rewrite(const struct atomic_file *draft, off_t size)
{
    off_t start = draft->mode == DRAFT_APPEND ? draft->old.st_size : 0;

    if (lseek(draft->fd, 0, SEEK_SET) < 0 ||
        (size > 0 && fallocate(draft->old_fd, FALLOC_FL_KEEP_SIZE, start, size) < 0 &&
         errno != EOPNOTSUPP))
        return errno_status(-1);

    int status = content_move(draft, size);
    if (draft->mode == DRAFT_APPEND)
        return status < 0 && ftruncate(draft->old_fd, start) < 0 ? errno_status(-1) : status;
    return status < 0 ? status : errno_status(ftruncate(draft->old_fd, size));
}

/* Each of these may be beyond the writer's rights, and the content matters more. */
static void attributes_inherit(const struct atomic_file *draft)
{
    char names[XATTR_LIST_MAX];
    char value[XATTR_SIZE_MAX];
    ssize_t names_size = flistxattr(draft->old_fd, names, sizeof(names));

    (void)!fchown(draft->fd, draft->old.st_uid, draft->old.st_gid);
    for (ssize_t at = 0; at < names_size; at += (ssize_t)strlen(names + at) + 1) {
        ssize_t size = fgetxattr(draft->old_fd, names + at, value, sizeof(value));

        if (size >= 0)
            fsetxattr(draft->fd, names + at, value, (size_t)size, 0);
    }
}

static int name_give(const struct atomic_file *draft, const char *path)
{
    return errno_status(linkat(AT_FDCWD, arena_format(draft->arena, "/proc/self/fd/%d", draft->fd),
                               AT_FDCWD, path, AT_SYMLINK_FOLLOW));
}

/* A new file needs no rename, and so no right to delete. */
static int path_take(struct atomic_file *draft)
{
    if (draft->temporary_path == NULL) {
        const char *temporary_path = temporary_path_new(draft);
        int status = name_give(draft, draft->path);
        if (status != -EEXIST)
            return status;

        status = name_give(draft, temporary_path);
        if (status < 0)
            return status;
        draft->temporary_path = temporary_path;
    }
    if (rename(draft->temporary_path, draft->path) < 0)
        return errno_status(-1);
    draft->temporary_path = NULL;
    return 0;
}

int atomic_file_commit(struct atomic_file *draft, mode_t permissions, uint64_t *ret_size)
{
    bool inherits = draft->old_fd >= 0 && draft->mode != DRAFT_REPLACE;
    off_t size = lseek(draft->fd, 0, SEEK_END);

    *ret_size = (uint64_t)size + (inherits && draft->mode == DRAFT_APPEND ? draft->old.st_size : 0);
    if (!draft->is_in_place) {
        mode_t usual = inherits ? draft->old.st_mode & ACCESSPERMS : FILE_MODE;

        if (inherits)
            attributes_inherit(draft);

        int status = errno_status(fchmod(draft->fd, permissions != 0 ? permissions : usual));
        if (status == 0)
            status = path_take(draft);
        /* A file that is a mount point, or another user's in a sticky folder, can only be
         * written. */
        if (draft->old_fd < 0 || (status != -EBUSY && status != -EPERM))
            return status;
    }
    if (permissions != 0 && fchmod(draft->old_fd, permissions) < 0)
        return errno_status(-1);
    return old_rewrite(draft, size);
}

void atomic_file_done(struct atomic_file *draft)
{
    if (draft->temporary_path != NULL)
        unlink(draft->temporary_path);
    fd_release(&draft->fd);
    fd_release(&draft->old_fd);
    arena_free(TAKE_POINTER(draft->arena));
}
