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

/* Returns the path that the symbolic links lead to. That file need not exist. */
static const char *links_follow(const char *path, struct arena *arena)
{
    char target[PATH_MAX];
    ssize_t length;

    for (int i = 0; i < LINKS_MAX && (length = readlink(path, target, sizeof(target))) > 0; i++)
        path = arena_format(arena, "%s%s%.*s", *target == '/' ? "" : folder_of(path, arena),
                            *target == '/' ? "" : "/", (int)length, target);
    return path;
}

static const char *temporary_path_new(const struct atomic_file *atomic, const char *prefix)
{
    char suffix[16];

    identifier_random(suffix, sizeof(suffix));
    return arena_format(atomic->arena, "%s/%s%s", folder_of(atomic->path, atomic->arena), prefix,
                        suffix);
}

static int old_open(struct atomic_file *atomic, const char *path)
{
    int flags = O_WRONLY | (atomic->mode == ATOMIC_FILE_REPLACE ? O_NOFOLLOW : 0) |
                (atomic->mode == ATOMIC_FILE_APPEND ? O_APPEND : 0);
    int status = regular_open(AT_FDCWD, path, flags, &atomic->old_fd, &atomic->old);

    if (status == -ENOENT || (atomic->mode == ATOMIC_FILE_REPLACE && status != -EISDIR))
        return 0;
    return status;
}

/* Opens a temporary file in the same folder. It has no name if the file system supports that. */
static int beside_open(struct atomic_file *atomic)
{
    atomic->fd = open(folder_of(atomic->path, atomic->arena), UNNAMED_FLAGS, FILE_MODE);
    if (atomic->fd >= 0 || errno != EOPNOTSUPP || atomic->is_in_place)
        return errno_status(atomic->fd);

    const char *path = temporary_path_new(atomic, atomic->old_fd < 0 ? ATOMIC_FILE_NEW_PREFIX
                                                                     : ATOMIC_FILE_PREFIX);
    atomic->fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
    if (atomic->fd >= 0)
        atomic->temporary_path = path;
    return errno_status(atomic->fd);
}

/* gVisor cannot make a file without a name, even in /tmp. */
static int elsewhere_open(struct atomic_file *atomic)
{
    char path[] = "/tmp/" ATOMIC_FILE_PREFIX "XXXXXX";

    atomic->fd = open("/tmp", UNNAMED_FLAGS, FILE_MODE);
    if (atomic->fd < 0 && errno == EOPNOTSUPP && (atomic->fd = mkostemp(path, O_CLOEXEC)) >= 0)
        unlink(path);
    return errno_status(atomic->fd);
}

int atomic_file_open(struct atomic_file *atomic, const char *path, enum atomic_file_mode mode)
{
    *atomic = (struct atomic_file){-1, mode, arena_new(), .old_fd = -1};
    atomic->path = mode == ATOMIC_FILE_REPLACE ? path : links_follow(path, atomic->arena);

    int status = old_open(atomic, path);
    if (status < 0)
        return status;

    /* Renaming a file to itself changes nothing, but shows whether we have the right to replace
     * it. */
    atomic->is_in_place =
        atomic->old_fd >= 0 && (mode == ATOMIC_FILE_APPEND ||
                                (mode == ATOMIC_FILE_OVERWRITE && atomic->old.st_nlink > 1) ||
                                rename(atomic->path, atomic->path) < 0);
    status = beside_open(atomic);
    if (status == 0 || atomic->old_fd < 0 || status == -ENOSPC || status == -EDQUOT)
        return status;
    atomic->is_in_place = true;
    return elsewhere_open(atomic);
}

/* The temporary file's blocks are freed as they are copied, so the content never takes twice its
 * space. */
static int content_move(const struct atomic_file *atomic, off_t size)
{
    int status = 0;

    for (off_t at = 0; status == 0 && at < size; at += MOVED_BYTES) {
        status = fd_copy(atomic->fd, atomic->old_fd, (size_t)MIN(size - at, MOVED_BYTES));
        fallocate(atomic->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, MOVED_BYTES);
    }
    return status;
}

/* Copies the finished content into the old file. Space is reserved first if that is possible, and a
 * failed append is undone. */
static int old_rewrite(const struct atomic_file *atomic, off_t size)
{
    off_t start = atomic->mode == ATOMIC_FILE_APPEND ? atomic->old.st_size : 0;

    if (lseek(atomic->fd, 0, SEEK_SET) < 0 ||
        (size > 0 && fallocate(atomic->old_fd, FALLOC_FL_KEEP_SIZE, start, size) < 0 &&
         errno != EOPNOTSUPP))
        return errno_status(-1);

    int status = content_move(atomic, size);
    if (atomic->mode == ATOMIC_FILE_APPEND)
        return status < 0 && ftruncate(atomic->old_fd, start) < 0 ? errno_status(-1) : status;
    return status < 0 ? status : errno_status(ftruncate(atomic->old_fd, size));
}

/* Copies the old file's owner and attributes. Failures are ignored, because the writer may lack the
 * right, and the content matters more. */
static void attributes_inherit(const struct atomic_file *atomic)
{
    char names[XATTR_LIST_MAX];
    char value[XATTR_SIZE_MAX];
    ssize_t names_size = flistxattr(atomic->old_fd, names, sizeof(names));

    (void)!fchown(atomic->fd, atomic->old.st_uid, atomic->old.st_gid);
    for (ssize_t at = 0; at < names_size; at += (ssize_t)strlen(names + at) + 1) {
        ssize_t size = fgetxattr(atomic->old_fd, names + at, value, sizeof(value));

        if (size >= 0)
            fsetxattr(atomic->fd, names + at, value, (size_t)size, 0);
    }
}

/* An operation under an old gVisor has no /proc/self, but that kernel makes no unnamed files. */
static int name_give(const struct atomic_file *atomic, const char *path)
{
    return errno_status(linkat(AT_FDCWD,
                               arena_format(atomic->arena, "/proc/self/fd/%d", atomic->fd),
                               AT_FDCWD, path, AT_SYMLINK_FOLLOW));
}

/* If there is no old file, the new one is linked into place. That needs no right to delete, as a
 * rename would. */
static int path_take(struct atomic_file *atomic)
{
    if (atomic->temporary_path == NULL) {
        const char *temporary_path = temporary_path_new(atomic, ATOMIC_FILE_PREFIX);
        int status = name_give(atomic, atomic->path);
        if (status != -EEXIST)
            return status;

        status = name_give(atomic, temporary_path);
        if (status < 0)
            return status;
        atomic->temporary_path = temporary_path;
    }
    if (rename(atomic->temporary_path, atomic->path) < 0)
        return errno_status(-1);
    atomic->temporary_path = NULL;
    return 0;
}

int atomic_file_commit(struct atomic_file *atomic, mode_t permissions, uint64_t *ret_size)
{
    bool inherits = atomic->old_fd >= 0 && atomic->mode != ATOMIC_FILE_REPLACE;
    off_t size = lseek(atomic->fd, 0, SEEK_END);

    *ret_size =
        (uint64_t)size + (inherits && atomic->mode == ATOMIC_FILE_APPEND ? atomic->old.st_size : 0);
    if (!atomic->is_in_place) {
        mode_t usual = inherits ? atomic->old.st_mode & ACCESSPERMS : FILE_MODE;

        if (inherits)
            attributes_inherit(atomic);

        int status = errno_status(fchmod(atomic->fd, permissions != 0 ? permissions : usual));
        if (status == 0)
            status = path_take(atomic);
        /* A file that is a mount point, or that is another user's in a sticky folder, cannot be
         * replaced, so it is written in place. */
        if (atomic->old_fd < 0 || (status != -EBUSY && status != -EPERM))
            return status;
    }
    if (permissions != 0 && fchmod(atomic->old_fd, permissions) < 0)
        return errno_status(-1);
    return old_rewrite(atomic, size);
}

void atomic_file_done(struct atomic_file *atomic)
{
    if (atomic->temporary_path != NULL)
        unlink(atomic->temporary_path);
    fd_release(&atomic->fd);
    fd_release(&atomic->old_fd);
    arena_free(TAKE_POINTER(atomic->arena));
}
