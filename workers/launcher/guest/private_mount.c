#include "workers/launcher/guest/private_mount.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "base/file.h"

#define MOUNT_PATH "/sys/fs"

int private_mount(const char *type, const char *options, int *ret_fd)
{
    if (mount(type, MOUNT_PATH, type, 0, options) < 0)
        return -errno;
    *ret_fd = open(MOUNT_PATH, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return errno_status(*ret_fd < 0 ? -1 : umount2(MOUNT_PATH, MNT_DETACH));
}
