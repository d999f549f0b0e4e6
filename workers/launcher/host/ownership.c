#include "workers/launcher/host/ownership.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "base/file.h"
#include "base/memory.h"
#include "workers/launcher/host/user_map.h"

/* The kernel takes a mount's id mapping in the form of a user namespace. */
int ownership_map_to_job(int tree_fd, const PbLayoutRoot *root, unsigned job_id)
{
    AUTO_FREE char *users = string_format("%u %u 1\n", root->user, job_id);
    AUTO_FREE char *groups = string_format("%u %u 1\n", root->group, job_id);
    AUTO_FD int mapping_fd = -1;
    int status = user_namespace_make(users, groups, &mapping_fd);
    struct mount_attr mapped = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)mapping_fd};

    if (status < 0)
        return status;
    return errno_status(
        mount_setattr(tree_fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &mapped, sizeof(mapped)));
}
