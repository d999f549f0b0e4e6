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

/* Waits up to `wait_ms` (-1 means for ever) for the descriptor to become readable, and reports
 * whether it did. */
bool fd_await_readable(int fd, int wait_ms);

/* Closes every other descriptor. The one that is kept must not be 0. */
int descriptors_close_except(int kept_fd);

/* Writes everything, and waits if the descriptor is full. */
int fd_write_all(int fd, const void *bytes, size_t size);

/* Copies exactly `size` bytes. Returns -ENODATA if the source ends early. */
int fd_copy(int from_fd, int to_fd, size_t size);

/* Copies a file's first `size` bytes to a new file inside the kernel, and preserves sparse
 * holes. */
int fd_copy_sparse(int from_fd, int to_fd, uint64_t size);

/* These read to the end of the file and add a NUL. They return -EFBIG if it is longer than
 * `size_max`. `ret_size` may be NULL. */
int fd_read_all(int fd, struct arena *arena, size_t size_max, char **ret_bytes, size_t *ret_size);
int file_read(int folder_fd, const char *path, struct arena *arena, size_t size_max,
              char **ret_bytes, size_t *ret_size);

/* These read a small file in /proc or /sys with a single read. The text is cut to fit, and ends
 * with a NUL. */
int fd_peek(int fd, char *text, size_t size);
int file_peek(int folder_fd, const char *path, char *text, size_t size);

/* Writes to a file that exists, such as a kernel setting. */
int file_set(int folder_fd, const char *path, const char *text);

/* Makes a new file. */
int file_create(int folder_fd, const char *path, mode_t mode, const void *bytes, size_t size);

/* Creates an anonymous in-memory file (a memfd) that holds those bytes. */
int file_in_memory(const char *name, const void *bytes, size_t size, int *ret_fd);

/* Replaces a file's content atomically and durably, so a crash leaves either the old or the new
 * content. It writes PATH.new first, so two writers of one path must not run at once. */
int file_replace(const char *path, mode_t mode, const void *bytes, size_t size);

/* These detect whether a cached file has changed. `remembered` starts zeroed. It stays zeroed while
 * the file is so recent that another change could get the same timestamp. */
void file_remember(struct stat *remembered, const struct stat *facts);
bool file_is_unchanged(const struct stat *remembered, const struct stat *facts);

/* The first function makes a folder and its missing parents. The second makes only the parents. */
int folder_make(int folder_fd, const char *path, mode_t mode);
int folder_make_parents(int folder_fd, const char *path, mode_t mode);

/* Lists the names in a folder, sorted, without "." and "..". Returns -E2BIG if there are more than
 * `count_max`. */
int folder_list(int folder_fd, const char *path, struct arena *arena, size_t count_max,
                char ***ret_names, size_t *ret_count);
