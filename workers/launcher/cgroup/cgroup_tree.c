#include "workers/launcher/cgroup/cgroup_tree.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/cgroup_path.h"
#include "base/file.h"
#include "base/identifier.h"
#include "base/text.h"
#include "workers/launcher/cgroup/delegation.h"
#include "workers/launcher/protocol/step.h"

#define TREE_PREFIX "sandgate.jobs-"
#define ENTRIES_MAX 100000

static const char *const version1_names[] = {
    [CONTROLLER_MEMORY] = "memory",
    [CONTROLLER_PIDS] = "pids",
    [CONTROLLER_CPU_USAGE] = "cpuacct",
    [CONTROLLER_CPU_QUOTA] = "cpu",
};

static size_t entries_list(int fd, const char *name, struct arena *arena, char ***ret_names)
{
    size_t count = 0;

    return folder_list(fd, name, arena, ENTRIES_MAX, ret_names, &count) == 0 ? count : 0;
}

/* A cgroup's own files cannot be removed, and do not keep it from being removed. */
void cgroup_remove(int parent_fd, const char *name)
{
    AUTO_ARENA struct arena *arena = arena_new();
    char **entries = NULL;

    if (unlinkat(parent_fd, name, AT_REMOVEDIR) == 0 || errno != EBUSY)
        return;

    size_t count = entries_list(parent_fd, name, arena, &entries);
    for (size_t i = 0; i < count; i++)
        cgroup_remove(parent_fd, arena_format(arena, "%s/%s", name, entries[i]));
    unlinkat(parent_fd, name, AT_REMOVEDIR);
}

static int tree_lock(int parent_fd, const char *name, int *ret_fd)
{
    AUTO_FD int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int status = errno_status(fd < 0 ? fd : flock(fd, LOCK_EX | LOCK_NB));

    if (status == 0)
        *ret_fd = TAKE_FD(fd);
    return status;
}

static void leftovers_remove(int parent_fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    char **entries = NULL;
    size_t count = entries_list(parent_fd, ".", arena, &entries);

    for (size_t i = 0; i < count; i++) {
        AUTO_FD int fd = -1;
        if (text_starts_with(entries[i], TREE_PREFIX) && tree_lock(parent_fd, entries[i], &fd) == 0)
            cgroup_remove(parent_fd, entries[i]);
    }
}

/* Another launcher may mistake our new cgroup for a leftover, and remove it before we lock it. We
 * then try again. Locking the parent would be simpler, but any user could hold that lock for
 * ever. */
static int tree_create(int parent_fd, const char *name, int *ret_fd)
{
    int status = -EAGAIN;

    for (int attempt = 0; attempt < 100 && (status == -EAGAIN || status == -ENOENT); attempt++) {
        AUTO_FD int fd = -1;
        if (mkdirat(parent_fd, name, 0700) < 0 && errno != EEXIST)
            return -errno;
        status = tree_lock(parent_fd, name, &fd);
        if (status == 0)
            status = errno_status(faccessat(fd, "cgroup.procs", F_OK, 0));
        if (status == 0)
            *ret_fd = TAKE_FD(fd);
        else
            usleep(1000);
    }
    return status;
}

static bool is_same_folder(int left_fd, int right_fd)
{
    struct stat left;
    struct stat right;

    return fstat(left_fd, &left) == 0 && fstat(right_fd, &right) == 0 &&
           left.st_dev == right.st_dev && left.st_ino == right.st_ino;
}

/* Controllers that are mounted together share a hierarchy. */
static int controller_add(struct cgroup_tree *tree, enum controller controller, const char *path)
{
    AUTO_FD int parent_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    size_t at = 0;

    if (parent_fd < 0)
        return errno_status(parent_fd);
    while (at < tree->hierarchy_count &&
           !is_same_folder(tree->hierarchies[at].parent_fd, parent_fd))
        at++;
    if (at == tree->hierarchy_count) {
        leftovers_remove(parent_fd);
        int status = tree_create(parent_fd, tree->name, &tree->hierarchies[at].fd);
        if (status < 0)
            return status;
        tree->hierarchies[tree->hierarchy_count++].parent_fd = TAKE_FD(parent_fd);
    }
    tree->hierarchy_of[controller] = (int)at;
    return 0;
}

static int version2_init(struct cgroup_tree *tree, struct arena *arena, struct failure *failure)
{
    char *path = NULL;
    int status = delegation_obtain(arena, &path, failure);
    if (status < 0)
        return status;

    for (enum controller controller = 0; status == 0 && controller < CONTROLLER_COUNT; controller++)
        status = controller_add(tree, controller, path);
    if (status == 0)
        status = controllers_enable(tree->hierarchies[0].fd);
    if (status < 0)
        return failure_note(failure, status, "make a cgroup in", path);

    char enabled[256];
    file_peek(tree->hierarchies[0].fd, "cgroup.subtree_control", enabled, sizeof(enabled));
    if (!word_is_listed(enabled, "cpu") ||
        faccessat(tree->hierarchies[0].fd, "cpu.max", F_OK, 0) < 0)
        tree->hierarchy_of[CONTROLLER_CPU_QUOTA] = -1;
    tree->version = 2;
    return 0;
}

static int version1_init(struct cgroup_tree *tree, struct arena *arena, struct failure *failure)
{
    /* This host has no version 1 either, so the reason from version 2 is kept. */
    if (cgroup_path_own(version1_names[CONTROLLER_MEMORY], arena) == NULL)
        return -ENOENT;

    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        const char *path = cgroup_path_own(version1_names[controller], arena);
        int status = path != NULL ? controller_add(tree, controller, path) : -ENOENT;

        if (status < 0 && controller != CONTROLLER_CPU_QUOTA)
            return failure_note(failure, status, "make a cgroup in",
                                path != NULL ? path : version1_names[controller]);
    }

    int *quota = &tree->hierarchy_of[CONTROLLER_CPU_QUOTA];
    if (*quota >= 0 && faccessat(tree->hierarchies[*quota].fd, "cpu.cfs_quota_us", F_OK, 0) < 0)
        *quota = -1;
    tree->version = 1;
    return 0;
}

void cgroup_tree_init(struct cgroup_tree *tree, struct failure *failure)
{
    AUTO_ARENA struct arena *arena = arena_new();

    *tree = (struct cgroup_tree){.name = TREE_PREFIX, .hierarchy_of = {-1, -1, -1, -1}};
    identifier_random(tree->name + strlen(TREE_PREFIX), 12);

    if (version2_init(tree, arena, failure) == 0)
        return;
    cgroup_tree_done(tree);
    if (version1_init(tree, arena, failure) < 0)
        cgroup_tree_done(tree);
}

void cgroup_tree_done(struct cgroup_tree *tree)
{
    for (size_t i = 0; i < tree->hierarchy_count; i++) {
        cgroup_remove(tree->hierarchies[i].parent_fd, tree->name);
        fd_release(&tree->hierarchies[i].fd);
        fd_release(&tree->hierarchies[i].parent_fd);
    }
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++)
        tree->hierarchy_of[controller] = -1;
    tree->hierarchy_count = 0;
    tree->version = 0;
}
