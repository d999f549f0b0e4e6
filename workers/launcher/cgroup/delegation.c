#include "workers/launcher/cgroup/delegation.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/cgroup_path.h"
#include "base/file.h"
#include "base/identifier.h"
#include "base/memory.h"
#include "base/program.h"
#include "base/text.h"
#include "workers/launcher/protocol/step.h"

#define HOST_LEAF "sandgate.host"
#define EVACUATION_ROUNDS_MAX 20
#define SCOPE_TIMEOUT_MS 5000
#define SCOPE_POLL_MS 2

int controllers_enable(int cgroup_fd)
{
    int status = file_set(cgroup_fd, "cgroup.subtree_control", "+memory +pids +cpu");

    /* If cpu cannot be enabled, we do without it. Systemd often delegates only memory and pids. */
    return status == 0 ? 0 : file_set(cgroup_fd, "cgroup.subtree_control", "+memory +pids");
}

static bool has_controllers(const char *path, struct arena *arena)
{
    char list[256];

    file_peek(AT_FDCWD, arena_format(arena, "%s/cgroup.controllers", path), list, sizeof(list));
    return word_is_listed(list, "memory") && word_is_listed(list, "pids");
}

static bool is_delegated(const char *path)
{
    return getxattr(path, "user.delegate", NULL, 0) > 0 ||
           getxattr(path, "trusted.delegate", NULL, 0) > 0;
}

static int busctl_run(char *const argv[])
{
    posix_spawn_file_actions_t actions;
    pid_t pid = 0;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, PROGRAM_FIRST_FD);
    int failure = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure != 0)
        return -failure;
    return program_reap(pid, SCOPE_TIMEOUT_MS) == 0 ? 0 : -EACCES;
}

static int scope_request(struct arena *arena, char **ret_path)
{
    char suffix[12];

    identifier_random(suffix, sizeof(suffix));
    char *unit = arena_format(arena, "sandgate-%s.scope", suffix);
    /* clang-format off */
    char *const argv[] = {
        "busctl", geteuid() == 0 ? "--system" : "--user", "call",
        "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
        "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail",
        "3",
        "PIDs", "au", "1", arena_format(arena, "%d", getpid()),
        "Delegate", "b", "true",
        "CollectMode", "s", "inactive-or-failed",
        "0", NULL,
    };
    /* clang-format on */
    int status = busctl_run(argv);
    if (status < 0)
        return status;

    /* Systemd's answer only means that the move is queued, so we wait for it to happen. */
    for (int waited_ms = 0; waited_ms < SCOPE_TIMEOUT_MS; waited_ms += SCOPE_POLL_MS) {
        AUTO_ARENA struct arena *scratch = arena_new();
        const char *path = cgroup_path_own(NULL, scratch);
        if (path != NULL && text_ends_with(path, unit)) {
            *ret_path = arena_string(arena, path);
            return 0;
        }
        usleep(SCOPE_POLL_MS * 1000);
    }
    return -ETIMEDOUT;
}

/* Moves a cgroup's processes into a leaf beneath it. They stay under all the limits that they
 * had. */
static int processes_evacuate(int cgroup_fd, struct arena *arena)
{
    char *list = NULL;
    char *pid;

    if (mkdirat(cgroup_fd, HOST_LEAF, 0755) < 0 && errno != EEXIST)
        return -errno;
    int status = file_read(cgroup_fd, "cgroup.procs", arena, MIB, &list, NULL);
    while (status == 0 && (pid = strsep(&list, "\n")) != NULL && *pid != '\0') {
        status = file_set(cgroup_fd, HOST_LEAF "/cgroup.procs", pid);
        if (status == -ESRCH)
            status = 0;
    }
    return status;
}

static int cgroup_prepare(const char *path, struct arena *arena)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int status = fd < 0 ? errno_status(fd) : controllers_enable(fd);

    for (int round = 0; status == -EBUSY && round < EVACUATION_ROUNDS_MAX; round++) {
        status = processes_evacuate(fd, arena);
        if (status == 0)
            status = controllers_enable(fd);
    }
    return status;
}

int delegation_obtain(struct arena *arena, char **ret_path, struct failure *failure)
{
    char *path = cgroup_path_own(NULL, arena);
    if (path == NULL)
        return failure_note(failure, -ENOENT, "find a cgroup v2 mount", NULL);

    /* If an earlier launcher has moved our parent into the leaf, we use the cgroup above that.
     * Otherwise each launcher would nest one level deeper. */
    if (text_ends_with(path, "/" HOST_LEAF))
        *strrchr(path, '/') = '\0';

    bool is_unified = access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0;
    if (is_unified && access("/run/systemd/system", F_OK) == 0 && !is_delegated(path)) {
        int status = scope_request(arena, &path);
        /* Root could write to any cgroup, but must not rearrange one that systemd manages. */
        if (status < 0 && (geteuid() == 0 || access(path, W_OK) < 0))
            return failure_note(failure, status, "get a delegated scope from systemd", NULL);
    }
    if (!has_controllers(path, arena))
        return failure_note(failure, -ENOTSUP, "find the memory and pids controllers in", path);

    *ret_path = path;
    return failure_note(failure, cgroup_prepare(path, arena), "turn on controllers in", path);
}
