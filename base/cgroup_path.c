#include "base/cgroup_path.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#define SEPARATORS ", \n"

bool word_is_listed(const char *list, const char *word)
{
    while (*list != '\0') {
        size_t length = strcspn(list, SEPARATORS);
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
        list += length + strspn(list + length, SEPARATORS);
    }
    return false;
}

/* Finds this process's cgroup in /proc/self/cgroup. A line there reads "4:cpu,cpuacct:/path", or
 * "0::/path" for cgroup v2. */
static const char *membership_find(const char *controller, char *memberships)
{
    char *line;

    while ((line = strsep(&memberships, "\n")) != NULL) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line != NULL && (controller != NULL ? word_is_listed(controllers, controller)
                                                : text_is_empty(controllers)))
            return line;
    }
    return NULL;
}

/* Matches one line of /proc/self/mountinfo, which reads "36 25 0:31 ROOT MOUNT_POINT rw ... -
 * cgroup cgroup rw,memory". */
static char *mount_match(const char *controller, char *line, const char *own, struct arena *arena)
{
    const char *tail = strstr(line, controller != NULL ? " - cgroup " : " - cgroup2 ");
    if (tail == NULL || (controller != NULL && !word_is_listed(strrchr(tail, ' '), controller)))
        return NULL;

    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    const char *root = strsep(&line, " ");
    const char *mount_point = strsep(&line, " ");
    if (mount_point == NULL)
        return NULL;

    size_t shared = text_equal(root, "/") ? 0 : strlen(root);
    if (strncmp(own, root, shared) != 0 || (own[shared] != '/' && own[shared] != '\0'))
        return NULL;
    return arena_format(arena, "%s%s", mount_point, text_equal(own, "/") ? "" : own + shared);
}

char *cgroup_path_find(const char *controller, char *memberships, char *mounts, struct arena *arena)
{
    const char *own = membership_find(controller, memberships);
    char *path = NULL;
    char *line;

    while (own != NULL && path == NULL && (line = strsep(&mounts, "\n")) != NULL)
        path = mount_match(controller, line, own, arena);
    return path;
}

char *cgroup_path_own(const char *controller, struct arena *arena)
{
    char *memberships = NULL;
    char *mounts = NULL;

    if (file_read(AT_FDCWD, "/proc/self/cgroup", arena, MIB, &memberships, NULL) < 0 ||
        file_read(AT_FDCWD, "/proc/self/mountinfo", arena, 64 * MIB, &mounts, NULL) < 0)
        return NULL;
    return cgroup_path_find(controller, memberships, mounts, arena);
}
