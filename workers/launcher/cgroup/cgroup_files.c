#include "workers/launcher/cgroup/cgroup_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/identifier.h"
#include "base/packet.h"
#include "base/string_list.h"
#include "base/text.h"
#include "workers/launcher/cgroup/delegation.h"

static const struct meaning {
    enum controller controller;
    const char *version1_name;
    const char *version2_name;
    int version1_access;
    int version2_access;
} meanings[CGROUP_FILE_COUNT] = {
    [CGROUP_MEMORY_LIMIT] = {CONTROLLER_MEMORY, "memory.limit_in_bytes", "memory.max", O_WRONLY,
                             O_WRONLY},
    [CGROUP_SWAP_LIMIT] = {CONTROLLER_MEMORY, "memory.memsw.limit_in_bytes", "memory.swap.max",
                           O_WRONLY, O_WRONLY},
    [CGROUP_SWAPPINESS] = {CONTROLLER_MEMORY, "memory.swappiness", "", O_WRONLY},
    [CGROUP_MEMORY_NOW] = {CONTROLLER_MEMORY, "memory.usage_in_bytes", "memory.current"},
    [CGROUP_MEMORY_PEAK] = {CONTROLLER_MEMORY, "memory.max_usage_in_bytes", "memory.peak", O_RDWR},
    [CGROUP_MEMORY_EVENTS] = {CONTROLLER_MEMORY, "memory.oom_control", "memory.events"},
    [CGROUP_MEMORY_STAT] = {CONTROLLER_MEMORY, "memory.stat", "memory.stat"},
    [CGROUP_TASK_LIMIT] = {CONTROLLER_PIDS, "pids.max", "pids.max", O_WRONLY, O_WRONLY},
    [CGROUP_TASK_COUNT] = {CONTROLLER_PIDS, "pids.current", "pids.current"},
    [CGROUP_TASK_EVENTS] = {CONTROLLER_PIDS, "pids.events", "pids.events"},
    [CGROUP_CPU_USAGE] = {CONTROLLER_CPU_USAGE, "cpuacct.usage", "cpu.stat"},
    [CGROUP_CPU_QUOTA] = {CONTROLLER_CPU_QUOTA, "cpu.cfs_quota_us", "cpu.max", O_WRONLY, O_WRONLY},
};

#define NAME_PREFIX "sandbox-"
/* Version 2 cannot rename a cgroup, so an abandoned one is marked by giving it this mode. */
#define ABANDONED_MODE 0500
#define ENTRIES_MAX 100000

void cgroup_files_init(struct cgroup_files *files, const struct cgroup_tree *tree)
{
    *files = (struct cgroup_files){.tree = tree, .name = NAME_PREFIX};
    identifier_random(files->name + strlen(NAME_PREFIX), sizeof(files->name) - strlen(NAME_PREFIX));
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        files->folder_fds[i] = files->tasks_fds[i] = -1;
    for (size_t i = 0; i < CGROUP_FILE_COUNT; i++)
        files->fds[i] = -1;
}

static int cgroup_make(struct cgroup_files *files, size_t hierarchy)
{
    int tree_fd = files->tree->hierarchies[hierarchy].fd;

    /* If the last job's cgroup could not be removed when the job ended, it is removed now. */
    if (mkdirat(tree_fd, files->name, 0700) < 0 &&
        (errno != EEXIST || unlinkat(tree_fd, files->name, AT_REMOVEDIR) < 0 ||
         mkdirat(tree_fd, files->name, 0700) < 0))
        return -errno;

    AUTO_FD int fd = openat(tree_fd, files->name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno_status(fd);
    if (files->tree->version == 1) {
        files->tasks_fds[hierarchy] = openat(fd, "tasks", O_WRONLY | O_CLOEXEC);
        if (files->tasks_fds[hierarchy] < 0)
            return -errno;
    }
    files->folder_fds[hierarchy] = TAKE_FD(fd);
    return 0;
}

int cgroup_files_make(struct cgroup_files *files)
{
    int status = 0;

    for (size_t i = 0; status == 0 && i < files->tree->hierarchy_count; i++)
        if (files->folder_fds[i] < 0)
            status = cgroup_make(files, i);
    return status;
}

void cgroup_files_remove(struct cgroup_files *files, enum controller controller)
{
    const struct cgroup_tree *tree = files->tree;
    int hierarchy = tree->hierarchy_of[controller];

    for (size_t i = 0; i < CGROUP_FILE_COUNT; i++)
        if (tree->hierarchy_of[meanings[i].controller] == hierarchy)
            fd_release(&files->fds[i]);
    fd_release(&files->tasks_fds[hierarchy]);
    fd_release(&files->folder_fds[hierarchy]);
    unlinkat(tree->hierarchies[hierarchy].fd, files->name, AT_REMOVEDIR);
}

static void files_close(struct cgroup_files *files)
{
    fds_release(files->fds, CGROUP_FILE_COUNT);
    fds_release(files->tasks_fds, CONTROLLER_COUNT);
    fds_release(files->folder_fds, CONTROLLER_COUNT);
}

void cgroup_files_remove_all(struct cgroup_files *files)
{
    files_close(files);
    for (size_t i = 0; i < files->tree->hierarchy_count; i++)
        cgroup_remove(files->tree->hierarchies[i].fd, files->name);
}

static void abandoned_remove(int tree_fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list names = {0};
    struct stat facts;

    folder_list(tree_fd, ".", arena, ENTRIES_MAX, &names.items, &names.count);
    for (size_t i = 0; i < names.count; i++)
        if (text_starts_with(names.items[i], NAME_PREFIX) &&
            fstatat(tree_fd, names.items[i], &facts, 0) == 0 &&
            (facts.st_mode & ACCESSPERMS) == ABANDONED_MODE)
            unlinkat(tree_fd, names.items[i], AT_REMOVEDIR);
}

void cgroup_files_abandon(struct cgroup_files *files)
{
    const struct cgroup_tree *tree = files->tree;

    files_close(files);
    for (size_t i = 0; i < tree->hierarchy_count; i++) {
        fchmodat(tree->hierarchies[i].fd, files->name, ABANDONED_MODE, 0);
        abandoned_remove(tree->hierarchies[i].fd);
    }
    cgroup_files_init(files, tree);
}

int cgroup_files_branch(const struct cgroup_files *files, struct cgroup_tree *ret_tree)
{
    *ret_tree = *files->tree;
    for (size_t i = 0; i < ret_tree->hierarchy_count; i++)
        ret_tree->hierarchies[i] =
            (struct hierarchy){files->tree->hierarchies[i].fd, files->folder_fds[i]};
    return ret_tree->version == 2 ? controllers_enable(files->folder_fds[0]) : 0;
}

static int file_open(struct cgroup_files *files, enum cgroup_file file)
{
    const struct meaning *meaning = &meanings[file];
    int folder_fd = files->folder_fds[files->tree->hierarchy_of[meaning->controller]];

    if (files->fds[file] >= 0)
        return 0;
    if (files->tree->version == 2)
        files->fds[file] =
            openat(folder_fd, meaning->version2_name, meaning->version2_access | O_CLOEXEC);
    else
        files->fds[file] =
            openat(folder_fd, meaning->version1_name, meaning->version1_access | O_CLOEXEC);
    return errno_status(files->fds[file]);
}

int cgroup_file_write(struct cgroup_files *files, enum cgroup_file file, const char *text)
{
    int status = file_open(files, file);

    return status < 0 ? status : fd_write_all(files->fds[file], text, strlen(text));
}

int cgroup_file_write_number(struct cgroup_files *files, enum cgroup_file file, uint64_t value)
{
    char text[24];

    snprintf(text, sizeof(text), "%" PRIu64, value);
    return cgroup_file_write(files, file, text);
}

int cgroup_file_read(struct cgroup_files *files, enum cgroup_file file, const char *key,
                     uint64_t *ret_value)
{
    char text[4096];

    int status = file_open(files, file);
    if (status == 0)
        status = fd_peek(files->fds[file], text, sizeof(text));
    if (status < 0)
        return status;

    const char *line = text;
    while (!text_starts_with(line, key)) {
        line = strchr(line, '\n');
        if (line++ == NULL)
            return -ENODATA;
    }
    *ret_value = strtoull(line + strlen(key), NULL, 10);
    return 0;
}
