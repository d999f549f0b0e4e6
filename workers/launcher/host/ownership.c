#include "workers/launcher/host/ownership.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "base/file.h"
#include "base/memory.h"
#include "workers/launcher/host/user_map.h"

static char *lines_format(unsigned owner, unsigned job_id, unsigned kept_id)
{
    if (kept_id == 0)
        return string_format("%u %u 1\n", owner, job_id);
    return string_format("%u %u 1\n%u %u 1\n", owner, job_id, kept_id, kept_id);
}

/* The kernel takes a mount's id mapping in the form of a user namespace. */
int ownership_map_to_job(int tree_fd, const PbLayoutRoot *root, unsigned job_id, unsigned kept_id)
{
    AUTO_FREE char *users = lines_format(root->user, job_id, kept_id);
    AUTO_FREE char *groups = lines_format(root->group, job_id, kept_id);
    AUTO_FD int mapping_fd = -1;
    int status = user_namespace_make(users, groups, &mapping_fd);
    struct mount_attr mapped = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)mapping_fd};

    if (status < 0)
        return status;
    return errno_status(
        mount_setattr(tree_fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &mapped, sizeof(mapped)));
}
