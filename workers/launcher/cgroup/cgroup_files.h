/* cgroup_files.h: Reads and writes the files of an executor's cgroups, and hides the differences
 * between cgroup versions 1 and 2. Each file is opened once for the life of its cgroup, because
 * opening costs more than reading. */
#pragma once
#include "workers/launcher/cgroup/cgroup_tree.h"

enum cgroup_file {
    CGROUP_MEMORY_LIMIT,
    CGROUP_SWAP_LIMIT,
    CGROUP_SWAPPINESS,
    CGROUP_MEMORY_NOW,
    CGROUP_MEMORY_PEAK,
    CGROUP_MEMORY_EVENTS,
    CGROUP_MEMORY_STAT,
    CGROUP_TASK_LIMIT,
    CGROUP_TASK_COUNT,
    CGROUP_TASK_EVENTS,
    CGROUP_CPU_USAGE,
    CGROUP_CPU_QUOTA,
    CGROUP_FILE_COUNT,
};

struct cgroup_files {
    const struct cgroup_tree *tree;
    char name[24];
    /* These have one descriptor for each of the tree's hierarchies. Only version 1 has `tasks`
     * files. */
    int folder_fds[CONTROLLER_COUNT];
    int tasks_fds[CONTROLLER_COUNT];
    int fds[CGROUP_FILE_COUNT];
};

void cgroup_files_init(struct cgroup_files *files, const struct cgroup_tree *tree);

/* Makes the cgroups that are missing. */
int cgroup_files_make(struct cgroup_files *files);

/* Removes the cgroup that has that controller. */
void cgroup_files_remove(struct cgroup_files *files, enum controller controller);

/* Removes all the cgroups, and any beneath them. */
void cgroup_files_remove_all(struct cgroup_files *files);

/* Leaves the cgroups to the processes that are still in them, and switches to a new name. Also
 * removes any cgroups that were abandoned earlier and are empty now. */
void cgroup_files_abandon(struct cgroup_files *files);

/* Describes these cgroups as a tree in which further cgroups can be made. The tree borrows their
 * descriptors. */
int cgroup_files_branch(const struct cgroup_files *files, struct cgroup_tree *ret_tree);

int cgroup_file_write(struct cgroup_files *files, enum cgroup_file file, const char *text);
int cgroup_file_write_number(struct cgroup_files *files, enum cgroup_file file, uint64_t value);

/* Reads the number on the line that starts with `key`, such as "oom_kill ". The key may be
 * empty. */
int cgroup_file_read(struct cgroup_files *files, enum cgroup_file file, const char *key,
                     uint64_t *ret_value);
