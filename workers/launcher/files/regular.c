#include "workers/launcher/files/regular.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/cleanup.h"
#include "base/file.h"

int regular_open(int folder_fd, const char *path, int flags, int *ret_fd, struct stat *ret_facts)
{
    AUTO_FD int fd =
        openat(folder_fd, path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, DEFFILEMODE);
    /* An old gVisor does not say what its /proc is. */
    struct statfs system = {.f_type = PROC_SUPER_MAGIC};

    if (fd < 0 || fstat(fd, ret_facts) < 0 || (fstatfs(fd, &system) < 0 && errno != ENOSYS))
        return errno_status(-1);
    if (S_ISDIR(ret_facts->st_mode))
        return -EISDIR;
    if (!S_ISREG(ret_facts->st_mode))
        return -ENXIO;
    if (system.f_type == PROC_SUPER_MAGIC || ret_facts->st_nlink == 0)
        return -EXDEV;

    *ret_fd = TAKE_FD(fd);
    return 0;
}
