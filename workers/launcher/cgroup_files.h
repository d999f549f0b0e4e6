/* cgroup_files.h: a lane's cgroup folders, and the files in them by what they mean. Each file is
 * opened once for the life of its cgroup, since opening costs more than reading. */
#pragma once
#include "workers/launcher/host/cgroup_tree.h"

enum cgroup_file {
    CGROUP_MEMORY_LIMIT,
    CGROUP_SWAP_LIMIT,
    CGROUP_SWAPPINESS,
    CGROUP_MEMORY_NOW,
    CGROUP_MEMORY_PEAK,
    CGROUP_MEMORY_EVENTS,
    CGROUP_TASK_LIMIT,
    CGROUP_TASK_EVENTS,
    CGROUP_CPU_USAGE,
    CGROUP_CPU_QUOTA,
    CGROUP_FILE_COUNT,
};

struct cgroup_files {
    const struct cgroup_tree *tree;
    char name[16];
    /* One of each for each of the tree's hierarchies. Only version 1 has `tasks`. */
    int folder_fds[CONTROLLER_COUNT];
    int tasks_fds[CONTROLLER_COUNT];
    int fds[CGROUP_FILE_COUNT];
};

void cgroup_files_init(struct cgroup_files *files, const struct cgroup_tree *tree, unsigned number);

/* Makes the cgroups that are missing. */
int cgroup_files_make(struct cgroup_files *files);

/* Removes the cgroup that has that controller. */
void cgroup_files_remove(struct cgroup_files *files, enum controller controller);

int cgroup_file_write(struct cgroup_files *files, enum cgroup_file file, const char *text);
int cgroup_file_write_number(struct cgroup_files *files, enum cgroup_file file, uint64_t value);

/* The number on the line that starts with `key`, such as "oom_kill " or "". */
int cgroup_file_read(struct cgroup_files *files, enum cgroup_file file, const char *key,
                     uint64_t *ret_value);
