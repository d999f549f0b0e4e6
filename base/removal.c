#include "base/removal.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "base/identifier.h"
#include "base/memory.h"
#include "base/text.h"

/* Folders that are nested deeper than this are moved up to the top of the tree, and removed from
 * there. */
#define DEPTH_MAX 64
/* The removal repeats up to this many times, because a process may still be adding files, and each
 * round handles only DEPTH_MAX more levels. */
#define ROUNDS_MAX 100000

static int entry_remove(int top_fd, int folder_fd, const char *name, int depth);

static int folder_open(int parent_fd, const char *name)
{
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(parent_fd, name, flags);

    if (fd < 0 && errno == EACCES && fchmodat(parent_fd, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) == 0)
        fd = openat(parent_fd, name, flags);
    return fd;
}

static int folder_empty(int top_fd, int parent_fd, const char *name, int depth)
{
    int fd = folder_open(parent_fd, name);
    const struct dirent *entry;
    int status = 0;

    if (fd < 0)
        return errno_status(fd);

    DIR *folder = memory_require(fdopendir(fd));
    while (status == 0 && (entry = readdir(folder)) != NULL) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        status = entry_remove(depth == 0 ? fd : top_fd, fd, entry->d_name, depth + 1);
        if (status == -EACCES && fchmod(fd, S_IRWXU) == 0)
            status = entry_remove(depth == 0 ? fd : top_fd, fd, entry->d_name, depth + 1);
        if (status == -ENOENT)
            status = 0;
    }
    closedir(folder);
    return status;
}

static int entry_remove(int top_fd, int folder_fd, const char *name, int depth)
{
    char lifted[IDENTIFIER_SIZE];

    if (unlinkat(folder_fd, name, 0) == 0)
        return 0;
    if (errno != EISDIR)
        return errno_status(-1);

    if (depth >= DEPTH_MAX) {
        identifier_random(lifted, sizeof(lifted));
        return errno_status(renameat(folder_fd, name, top_fd, lifted));
    }

    int status = folder_empty(top_fd, folder_fd, name, depth);
    return status < 0 ? status : errno_status(unlinkat(folder_fd, name, AT_REMOVEDIR));
}

int tree_remove(int folder_fd, const char *path)
{
    int status = -ENOTEMPTY;

    for (int round = 0; status == -ENOTEMPTY && round < ROUNDS_MAX; round++)
        status = entry_remove(-1, folder_fd, path, 0);
    return status;
}
