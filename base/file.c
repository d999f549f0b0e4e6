#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#define COPY_BYTES (64 * KIB)

bool fd_await_readable(int fd, int wait_ms)
{
    struct pollfd waited = {.fd = fd, .events = POLLIN};

    return TEMP_FAILURE_RETRY(poll(&waited, 1, wait_ms)) > 0;
}

int descriptors_close_except(int kept_fd)
{
    if (close_range(0, (unsigned)kept_fd - 1, 0) < 0)
        return -errno;
    /* gVisor takes no higher number. */
    return errno_status(close_range((unsigned)kept_fd + 1, INT_MAX, 0));
}

int fd_write_all(int fd, const void *bytes, size_t size)
{
    const char *next = bytes;

    while (size > 0) {
        ssize_t written = write(fd, next, size);
        if (written >= 0) {
            next += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return -errno;
        }
    }
    return 0;
}

/* The buffer is not on the stack, where each of its pages would be touched however short the copy.
 * In a process that has just been forked, that takes a page fault for each. */
int fd_copy(int from_fd, int to_fd, size_t size)
{
    AUTO_FREE char *buffer = memory_resize(NULL, COPY_BYTES);

    while (size > 0) {
        ssize_t got = TEMP_FAILURE_RETRY(read(from_fd, buffer, MIN(size, COPY_BYTES)));
        if (got <= 0)
            return got < 0 ? -errno : -ENODATA;

        int status = fd_write_all(to_fd, buffer, (size_t)got);
        if (status < 0)
            return status;
        size -= (size_t)got;
    }
    return 0;
}

/* Copies a range of a file. If the file shrinks meanwhile, the copy stops at its new end. */
static int range_copy(int from_fd, int to_fd, off_t start, off_t end)
{
    ssize_t copied = lseek(to_fd, start, SEEK_SET) < 0 ? -1 : 1;

    while (copied > 0 && start < end) {
        copied = copy_file_range(from_fd, &start, to_fd, NULL, (size_t)(end - start), 0);
        if (copied < 0)
            copied = sendfile(to_fd, from_fd, &start, (size_t)(end - start));
    }
    return errno_status(copied);
}

int fd_copy_sparse(int from_fd, int to_fd, uint64_t size)
{
    off_t end = 0;

    while (end < (off_t)size) {
        off_t start = lseek(from_fd, end, SEEK_DATA);

        end = start < 0 ? start : MIN(lseek(from_fd, start, SEEK_HOLE), (off_t)size);
        if (end < 0 && errno == ENXIO)
            break;

        int status = end < 0 ? errno_status(-1) : range_copy(from_fd, to_fd, start, end);
        if (status < 0)
            return status;
    }
    return errno_status(ftruncate(to_fd, (off_t)size));
}

int fd_read_all(int fd, struct arena *arena, size_t size_max, char **ret_bytes, size_t *ret_size)
{
    AUTO_FREE char *bytes = NULL;
    size_t capacity = 0;
    size_t size = 0;
    ssize_t got;

    do {
        if (size == capacity) {
            capacity = MAX(2 * capacity, 4 * KIB);
            bytes = memory_resize(bytes, capacity);
        }
        got = TEMP_FAILURE_RETRY(read(fd, bytes + size, capacity - size));
        if (got < 0)
            return errno_status(got);
        size += (size_t)got;
        if (size > size_max)
            return -EFBIG;
    } while (got > 0);

    *ret_bytes = arena_copy(arena, bytes, size);
    if (ret_size != NULL)
        *ret_size = size;
    return 0;
}

int file_read(int folder_fd, const char *path, struct arena *arena, size_t size_max,
              char **ret_bytes, size_t *ret_size)
{
    AUTO_FD int fd = openat(folder_fd, path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? errno_status(fd) : fd_read_all(fd, arena, size_max, ret_bytes, ret_size);
}

int fd_peek(int fd, char *text, size_t size)
{
    ssize_t got = pread(fd, text, size - 1, 0);

    text[MAX(got, 0)] = '\0';
    return errno_status(got);
}

int file_peek(int folder_fd, const char *path, char *text, size_t size)
{
    AUTO_FD int fd = openat(folder_fd, path, O_RDONLY | O_CLOEXEC);

    text[0] = '\0';
    return fd < 0 ? errno_status(fd) : fd_peek(fd, text, size);
}

int file_set(int folder_fd, const char *path, const char *text)
{
    AUTO_FD int fd = openat(folder_fd, path, O_WRONLY | O_CLOEXEC);

    return errno_status(fd < 0 ? fd : write(fd, text, strlen(text)));
}

int file_create(int folder_fd, const char *path, mode_t mode, const void *bytes, size_t size)
{
    AUTO_FD int fd = openat(folder_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    return fd < 0 ? errno_status(fd) : fd_write_all(fd, bytes, size);
}

int folder_make_parents(int folder_fd, const char *path, mode_t mode)
{
    AUTO_FREE char *parent = string_copy(path);

    for (char *slash = strchr(parent, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (slash > parent && mkdirat(folder_fd, parent, mode) < 0 && errno != EEXIST)
            return -errno;
        *slash = '/';
    }
    return 0;
}

int folder_make(int folder_fd, const char *path, mode_t mode)
{
    AUTO_FREE char *inside = string_format("%s/", path);

    return folder_make_parents(folder_fd, inside, mode);
}

static int name_compare(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

int folder_list(int folder_fd, const char *path, struct arena *arena, size_t count_max,
                char ***ret_names, size_t *ret_count)
{
    AUTO_FD int fd = openat(folder_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno_status(fd);

    DIR *folder = memory_require(fdopendir(TAKE_FD(fd)));
    char **names = NULL;
    size_t count = 0;
    struct dirent *entry;

    while (count <= count_max && (entry = readdir(folder)) != NULL)
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            ARENA_APPEND(arena, names, count, arena_string(arena, entry->d_name));
    closedir(folder);
    if (count > count_max)
        return -E2BIG;

    if (count > 0)
        qsort(names, count, sizeof(*names), name_compare);
    *ret_names = names;
    *ret_count = count;
    return 0;
}

static int folder_flush(const char *path_inside)
{
    AUTO_FREE char *copy = string_copy(path_inside);
    AUTO_FD int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return errno_status(fd < 0 ? fd : fsync(fd));
}

int file_replace(const char *path, mode_t mode, const void *bytes, size_t size)
{
    AUTO_FREE char *temporary = string_format("%s.new", path);

    unlink(temporary);
    AUTO_FD int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (fd < 0)
        return errno_status(fd);

    int status = fd_write_all(fd, bytes, size);
    if (status == 0 && (fsync(fd) < 0 || rename(temporary, path) < 0))
        status = -errno;
    if (status < 0)
        unlink(temporary);
    return status < 0 ? status : folder_flush(path);
}

void file_remember(struct stat *remembered, const struct stat *facts)
{
    /* This is the resolution of the file's timestamps. Some file systems keep only whole seconds,
     * and the others follow the kernel's tick. */
    int64_t blur_ms = facts->st_ctim.tv_nsec == 0 ? 2 * SECOND_MS : 20;
    int64_t changed_ms = facts->st_ctim.tv_sec * SECOND_MS + facts->st_ctim.tv_nsec / 1000000;

    *remembered = clock_calendar_ms() - changed_ms > blur_ms ? *facts : (struct stat){0};
}

bool file_is_unchanged(const struct stat *remembered, const struct stat *facts)
{
    return remembered->st_dev == facts->st_dev && remembered->st_ino == facts->st_ino &&
           remembered->st_size == facts->st_size &&
           remembered->st_ctim.tv_sec == facts->st_ctim.tv_sec &&
           remembered->st_ctim.tv_nsec == facts->st_ctim.tv_nsec;
}

int file_in_memory(const char *name, const void *bytes, size_t size, int *ret_fd)
{
    AUTO_FD int fd = memfd_create(name, MFD_CLOEXEC);
    int status = fd < 0 ? errno_status(fd) : fd_write_all(fd, bytes, size);

    if (status == 0)
        *ret_fd = TAKE_FD(fd);
    return status;
}
