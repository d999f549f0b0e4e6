#include "workers/launcher/files/sudoers.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/string_list.h"
#include "base/text.h"
#include "workers/launcher/files/regular.h"

#define FOLDER "/etc/sudoers.d"
#define FILES_MAX 1024
#define FILE_BYTES_MAX MIB

/* These are written without their spaces. */
static const char *const rules[] = {
    "ALL=NOPASSWD:ALL",          "ALL=(root)NOPASSWD:ALL",           "ALL=(ALL)NOPASSWD:ALL",
    "ALL=(ALL:ALL)NOPASSWD:ALL", "ALL=(ALL:ALL)NOPASSWD:SETENV:ALL",
};

static bool line_allows_all(char *line, const char *user)
{
    if (!text_equal(strsep(&line, " \t"), user) || line == NULL)
        return false;

    char *end = line;
    for (const char *at = line; *at != '\0'; at++)
        if (!isspace((unsigned char)*at))
            *end++ = *at;
    *end = '\0';
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (text_equal(line, rules[i]))
            return true;
    return false;
}

static bool file_allows_all(const char *path, const char *user)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FD int fd = -1;
    struct stat facts;
    char *rest = NULL;

    if (regular_open(AT_FDCWD, path, O_RDONLY, &fd, &facts) < 0 ||
        fd_read_all(fd, arena, FILE_BYTES_MAX, &rest, NULL) < 0)
        return false;
    for (char *line; (line = strsep(&rest, "\n")) != NULL;)
        if (line_allows_all(line, user))
            return true;
    return false;
}

bool sudoers_allow_all(const char *user, struct arena *arena)
{
    struct string_list names = {0};

    if (access("/usr/bin/sudo", X_OK) < 0)
        return false;
    folder_list(AT_FDCWD, FOLDER, arena, FILES_MAX, &names.items, &names.count);
    /* sudo skips a file whose name has a dot or ends with a tilde. */
    for (size_t i = 0; i < names.count; i++)
        if (strpbrk(names.items[i], ".~") == NULL &&
            file_allows_all(path_join(FOLDER, names.items[i], arena), user))
            return true;
    return file_allows_all("/etc/sudoers", user);
}
