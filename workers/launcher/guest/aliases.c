#include "workers/launcher/guest/aliases.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "base/file.h"
#include "base/text.h"
#include "workers/launcher/protocol/step.h"

static int link_make(const char *path, const char *target)
{
    if (access(path, F_OK) == 0)
        return 0;

    int status = folder_make_parents(AT_FDCWD, path, 0755);
    return status < 0 ? status : errno_status(symlink(target, path));
}

/* gVisor's releases before November 2023 cannot change a mount's flags. */
static int mount_seal(const char *path)
{
    return errno_status(mount("", path, "", MS_REMOUNT | MS_BIND | MS_RDONLY, NULL));
}

static int alias_make(const char *kind, const char *path, const char *target,
                      struct failure *failure)
{
    if (text_equal(kind, AGENT_LINK))
        return failure_note(failure, link_make(path, target), "make the link", path);
    if (text_equal(kind, AGENT_REBIND_READ_ONLY) && mount_seal(path) < 0)
        return 0;

    int status = errno_status(mount(target, path, NULL, MS_BIND, NULL));
    if (status < 0 || text_equal(kind, AGENT_BIND))
        return failure_note(failure, status, "bind a folder at", path);
    return failure_note(failure, mount_seal(path), STEP_VIEW_LOCKS, path);
}

int aliases_make(char *const *words, struct failure *failure)
{
    int status = 0;

    for (; status == 0 && words[0] != NULL; words += 3)
        status = alias_make(words[0], words[1], words[2], failure);
    return status;
}
