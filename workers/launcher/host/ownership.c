#include "workers/launcher/host/ownership.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/packet.h"

static int map_write(pid_t pid, const char *name, unsigned owner_id, unsigned job_id,
                     struct arena *arena)
{
    return file_set(AT_FDCWD, arena_format(arena, "/proc/%d/%s", pid, name),
                    arena_format(arena, "%u %u 1\n", owner_id, job_id));
}

/* A mapping is given to a mount as a user namespace, and only a process can make one. */
static int mapping_make(const PbLayoutRoot *root, unsigned job_id, int *ret_fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FD int held_fd = -1;
    AUTO_FD int child_fd = -1;
    char nothing = 0;

    int status = packet_pair(&held_fd, &child_fd);
    if (status < 0)
        return status;

    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
    if (pid < 0)
        return errno_status(pid);
    if (pid == 0) {
        fd_release(&held_fd);
        _exit(read(child_fd, &nothing, sizeof(nothing)) < 0);
    }

    status = map_write(pid, "uid_map", root->user, job_id, arena);
    if (status == 0)
        status = map_write(pid, "gid_map", root->group, job_id, arena);
    if (status == 0) {
        *ret_fd = open(arena_format(arena, "/proc/%d/ns/user", pid), O_RDONLY | O_CLOEXEC);
        status = errno_status(*ret_fd);
    }
    fd_release(&held_fd);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return status;
}

int ownership_lend(int tree_fd, const PbLayoutRoot *root, unsigned job_id)
{
    AUTO_FD int mapping_fd = -1;
    int status = mapping_make(root, job_id, &mapping_fd);
    struct mount_attr mapped = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)mapping_fd};

    if (status < 0)
        return status;
    return errno_status(
        mount_setattr(tree_fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &mapped, sizeof(mapped)));
}
