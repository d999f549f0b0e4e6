#include "workers/launcher/disk/unlinked.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/index.h"
#include "base/memory.h"
#include "base/string_list.h"
#include "base/text.h"

#define ENTRIES_MAX 5000000

struct search {
    int proc_fd;
    dev_t device;
    bool skips_own_files;
    struct arena *arena;
    struct index counted; /* Holds the inodes that have been counted. */
    struct disk_amount amount;
};

static void file_count(struct search *search, unsigned long long inode, int64_t bytes)
{
    char *key = arena_format(search->arena, "%llu", inode);

    if (index_find(&search->counted, key) != NULL)
        return;
    index_add(&search->counted, key, key);
    search->amount = disk_sum(search->amount, (struct disk_amount){{bytes, 1}});
}

static bool file_is_in_layer(int proc_fd, const char *path)
{
    AUTO_FD int fd = openat(proc_fd, path, O_PATH | O_CLOEXEC);
    struct statfs system;

    return fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* Returns whether the link in /proc could be followed. */
static bool link_examine(struct search *search, const char *path)
{
    struct stat facts;

    if (fstatat(search->proc_fd, path, &facts, 0) < 0)
        return false;
    if (facts.st_nlink == 0 && !(search->skips_own_files && facts.st_uid == geteuid()) &&
        (facts.st_dev == search->device || file_is_in_layer(search->proc_fd, path)))
        file_count(search, facts.st_ino, facts.st_blocks * S_BLKSIZE);
    return true;
}

static void descriptors_examine(struct search *search, const char *pid)
{
    struct string_list fds = {0};

    folder_list(search->proc_fd, arena_format(search->arena, "%s/fd", pid), search->arena,
                ENTRIES_MAX, &fds.items, &fds.count);
    for (size_t i = 0; i < fds.count; i++)
        link_examine(search, arena_format(search->arena, "%s/fd/%s", pid, fds.items[i]));
}

/* A line of /proc/PID/maps is "START-END RIGHTS OFFSET MAJOR:MINOR INODE PATH". Only root can find
 * the size of the mapped file. Without root, we assume that the file ends where its mapping
 * does. */
static void mapping_examine(struct search *search, const char *pid, char *line)
{
    unsigned long long start = strtoull(line, &line, 16);
    unsigned long long end = strtoull(line + 1, &line, 16);
    unsigned long long offset = strtoull(line + strlen(" rwxp "), &line, 16);
    unsigned major_number = (unsigned)strtoul(line, &line, 16);
    unsigned minor_number = (unsigned)strtoul(line + 1, &line, 16);

    if (!link_examine(search,
                      arena_format(search->arena, "%s/map_files/%llx-%llx", pid, start, end)) &&
        makedev(major_number, minor_number) == search->device)
        file_count(search, strtoull(line, NULL, 10), (int64_t)(offset + end - start));
}

static void mappings_examine(struct search *search, const char *pid)
{
    int fd =
        openat(search->proc_fd, arena_format(search->arena, "%s/maps", pid), O_RDONLY | O_CLOEXEC);
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    if (fd < 0)
        return;

    FILE *maps = memory_require(fdopen(fd, "r"));
    while (getline(&line, &capacity, maps) > 0)
        if (text_ends_with(line, " (deleted)\n"))
            mapping_examine(search, pid, line);
    fclose(maps);
}

struct disk_amount unlinked_measure(int proc_fd, dev_t device, bool skips_own_files)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct search search = {proc_fd, device, skips_own_files, arena};
    struct string_list names = {0};

    folder_list(proc_fd, ".", arena, ENTRIES_MAX, &names.items, &names.count);
    for (size_t i = 0; i < names.count; i++) {
        if (!isdigit((unsigned char)*names.items[i]))
            continue;
        descriptors_examine(&search, names.items[i]);
        mappings_examine(&search, names.items[i]);
    }
    index_clear(&search.counted, NULL);
    return search.amount;
}
