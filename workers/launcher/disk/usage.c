#include "workers/launcher/disk/usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define PROGRESS_ENTRIES 256
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* A folder that the walk is in, or has yet to enter. */
struct folder {
    struct folder *parent;
    struct folder *next_sibling;
    struct folder *next_child;
    const char *name;
    ino_t inode;
};

struct walk {
    struct arena *arena;
    const struct disk_progress *progress;
    struct disk_amount amount;
    int fd; /* The folder that the walk is in. No other is kept open. */
};

struct disk_amount disk_sum(struct disk_amount left, struct disk_amount right)
{
    return (struct disk_amount){{left.of[0] + right.of[0], left.of[1] + right.of[1]}};
}

struct disk_amount disk_difference(struct disk_amount left, struct disk_amount right)
{
    return disk_sum(left, disk_scale(right, -1, 1));
}

struct disk_amount disk_least(struct disk_amount left, struct disk_amount right)
{
    return (struct disk_amount){{MIN(left.of[0], right.of[0]), MIN(left.of[1], right.of[1])}};
}

struct disk_amount disk_most(struct disk_amount left, struct disk_amount right)
{
    return (struct disk_amount){{MAX(left.of[0], right.of[0]), MAX(left.of[1], right.of[1])}};
}

struct disk_amount disk_scale(struct disk_amount amount, int numerator, int denominator)
{
    return (struct disk_amount){
        {amount.of[0] * numerator / denominator, amount.of[1] * numerator / denominator}};
}

bool disk_exceeds(struct disk_amount left, struct disk_amount right)
{
    return left.of[0] > right.of[0] || left.of[1] > right.of[1];
}

/* A file with several hard links is counted in equal parts under each of its names. */
static void entry_count(struct walk *walk, struct folder *folder, const char *name)
{
    struct stat facts;

    if (fstatat(walk->fd, name, &facts, AT_SYMLINK_NOFOLLOW) < 0)
        return;

    int64_t names = S_ISDIR(facts.st_mode) ? 1 : MAX((int64_t)facts.st_nlink, 1);
    walk->amount.of[DISK_BYTES] += facts.st_blocks * S_BLKSIZE / names;
    if (++walk->amount.of[DISK_INODES] % PROGRESS_ENTRIES == 0 && walk->progress != NULL)
        walk->progress->notify(walk->progress->context);
    if (!S_ISDIR(facts.st_mode))
        return;

    struct folder *child = arena_take(walk->arena, sizeof(*child));
    *child = (struct folder){folder, folder->next_child, .name = arena_string(walk->arena, name)};
    folder->next_child = child;
}

static int folder_enter(struct walk *walk, struct folder *folder)
{
    AUTO_FD int fd = openat(walk->fd, folder->name, FOLDER_FLAGS);
    int listed_fd = fd < 0 ? fd : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    const struct dirent *entry;
    struct stat facts;

    if (listed_fd < 0)
        return errno_status(listed_fd);

    DIR *listing = memory_require(fdopendir(listed_fd));
    folder->inode = fstat(fd, &facts) == 0 ? facts.st_ino : 0;
    close(walk->fd);
    walk->fd = TAKE_FD(fd);
    while ((entry = readdir(listing)) != NULL)
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            entry_count(walk, folder, entry->d_name);
    closedir(listing);
    return 0;
}

static int folder_leave(struct walk *walk, const struct folder *parent)
{
    AUTO_FD int fd = openat(walk->fd, "..", FOLDER_FLAGS);
    struct stat facts;

    if (fd < 0 || fstat(fd, &facts) < 0 || facts.st_ino != parent->inode)
        return -EAGAIN;
    close(walk->fd);
    walk->fd = TAKE_FD(fd);
    return 0;
}

/* `top` stands for the tree's parent, and has the tree as its only child. The walk never leaves
 * that child. */
static int tree_walk(struct walk *walk, struct folder *top)
{
    struct folder *folder = top;
    int status = 0;

    while (status == 0 &&
           (folder->next_child != NULL || (folder != top && folder->parent != top))) {
        struct folder *child = folder->next_child;

        if (child == NULL) {
            folder = folder->parent;
            status = folder_leave(walk, folder);
            continue;
        }
        folder->next_child = child->next_sibling;
        status = folder_enter(walk, child);
        if (status == 0)
            folder = child;
        else if (status == -ENOENT || status == -ENOTDIR || status == -ELOOP)
            status = 0;
    }
    return status;
}

int disk_measure(int parent_fd, const char *name, const struct disk_progress *progress,
                 struct disk_amount *ret_amount)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct walk walk = {arena, progress, .fd = fcntl(parent_fd, F_DUPFD_CLOEXEC, 0)};
    struct folder top = {0};

    if (walk.fd < 0)
        return errno_status(walk.fd);
    entry_count(&walk, &top, name);

    int status = tree_walk(&walk, &top);
    close(walk.fd);
    if (status == 0)
        *ret_amount = walk.amount;
    return status;
}
