/* file.h: Reads and writes whole files, and lists and makes folders. All functions return 0 or a
 * negative errno. A `folder_fd` may be AT_FDCWD. */
#pragma once
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "base/arena.h"

/* Turns the result of a system call into 0 or a negative errno. */
static inline int errno_status(long result)
{
    if (result >= 0)
        return 0;

    int status = -errno;
    return status < 0 ? status : -EIO;
}

/* Whether a read would not block, after waiting up to `wait_ms` (-1 for ever) for that. */
bool fd_await_readable(int fd, int wait_ms);

/* Writes everything, and waits if the descriptor is full. */
int fd_write_all(int fd, const void *bytes, size_t size);

/* Copies exactly `size` bytes; -ENODATA if the source ends early. */
int fd_copy(int from_fd, int to_fd, size_t size);

/* Has the kernel copy a file's first `size` bytes to a new file, and keeps holes as holes. */
int fd_copy_sparse(int from_fd, int to_fd, uint64_t size);

/* Reads to the end and adds a NUL; -EFBIG past `size_max`. `ret_size` may be NULL. */
int fd_read_all(int fd, struct arena *arena, size_t size_max, char **ret_bytes, size_t *ret_size);
int file_read(int folder_fd, const char *path, struct arena *arena, size_t size_max,
              char **ret_bytes, size_t *ret_size);

/* For the kernel's small files: one read from the start, cut to fit, with a NUL. */
int fd_peek(int fd, char *text, size_t size);
int file_peek(int folder_fd, const char *path, char *text, size_t size);

/* Writes to a file that exists, such as a kernel setting. */
int file_set(int folder_fd, const char *path, const char *text);

/* Makes a new file. */
int file_create(int folder_fd, const char *path, mode_t mode, const void *bytes, size_t size);

/* Gives a file with no path that holds those bytes. */
int file_in_memory(const char *name, const void *bytes, size_t size, int *ret_fd);

/* Puts new content in place at once, and on the disk: a crash leaves either the old or the new.
 * It goes by way of PATH.new, so writers of one path must take turns. */
int file_replace(const char *path, mode_t mode, const void *bytes, size_t size);

/* For caches of what a file holds. `remembered` starts zeroed, and stays so while the file is so
 * new that another change could still get the same time. */
void file_remember(struct stat *remembered, const struct stat *facts);
bool file_is_unchanged(const struct stat *remembered, const struct stat *facts);

/* Makes a folder and any missing parents, or only the parents. */
int folder_make(int folder_fd, const char *path, mode_t mode);
int folder_make_parents(int folder_fd, const char *path, mode_t mode);

/* The names in a folder, sorted, without "." and ".."; -E2BIG past `count_max`. */
int folder_list(int folder_fd, const char *path, struct arena *arena, size_t count_max,
                char ***ret_names, size_t *ret_count);
