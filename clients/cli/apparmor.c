#include "clients/cli/apparmor.h"

#include <fcntl.h>
#include <spawn.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"

#define RESTRICTION "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
#define PROFILE_FOLDER "/etc/apparmor.d"
#define PARSER_TIMEOUT_MS 60000
/* None of these characters has a special meaning in a quoted path in an AppArmor profile. */
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 /._+-"

/* The build embeds deploy/apparmor/launcher.in here. */
extern const char apparmor_template[];

static bool host_restricts(void)
{
    char setting[8];

    return file_peek(AT_FDCWD, RESTRICTION, setting, sizeof(setting)) == 0 && setting[0] == '1';
}

/* Returns the profile's file name, which by convention is the path with dots for slashes. The
 * leading dot is dropped, because AppArmor skips hidden files. */
static char *profile_name(const char *launcher, struct arena *arena)
{
    char *name = arena_string(arena, launcher + strspn(launcher, "/ .+_-"));

    for (char *at = name; (at = strpbrk(at, "/ ")) != NULL; at++)
        *at = '.';
    return name;
}

static char *blank_fill(const char *text, const char *blank, const char *value, struct arena *arena)
{
    const char *at = strstr(text, blank);

    return arena_format(arena, "%.*s%s%s", (int)(at - text), text, value, at + strlen(blank));
}

static int profile_load(char *path, struct error *error)
{
    char *argv[] = {"apparmor_parser", "--replace", path, NULL};
    pid_t pid = 0;

    int failure = posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ);
    if (failure != 0)
        return error_set(error, ERROR_INVALID_VALUE, argv[0], "cannot be started",
                         "Install the package apparmor, and have /usr/sbin on PATH");
    if (program_reap(pid, PARSER_TIMEOUT_MS) != 0)
        return error_set(error, ERROR_INVALID_VALUE, path, "was refused by apparmor_parser",
                         "It needs AppArmor 4. In a container, load it on the host");
    return 0;
}

static int profile_install(const char *launcher, struct arena *arena, struct error *error)
{
    const char *name = profile_name(launcher, arena);
    char *path = path_join(PROFILE_FOLDER, name, arena);
    const char *text = blank_fill(apparmor_template, "@NAME@", name, arena);

    text = blank_fill(text, "@FOLDER@", path_folder(launcher, arena), arena);
    int status = file_replace(path, 0644, text, strlen(text));
    if (status < 0)
        return error_set_file(error, "write", path, status);

    status = profile_load(path, error);
    if (status < 0) {
        /* A profile that does not load is removed. Otherwise it would make AppArmor's service fail
         * at every boot. */
        unlink(path);
        return status;
    }
    log_line("%s may now make user namespaces. %s holds the rule.", launcher, path);
    return 0;
}

int apparmor_permit_launcher(struct arena *arena, struct error *error)
{
    AUTO_FREE char *launcher = program_path("sandgate-launcher");

    if (!host_restricts()) {
        log_line("AppArmor does not restrict user namespaces here, so --fix changes nothing.");
        return 0;
    }
    if (launcher[strspn(launcher, PLAIN_CHARACTERS)] != '\0')
        return error_set(error, ERROR_INVALID_VALUE, launcher, "cannot be named in a profile",
                         "Use a folder whose path has only ASCII letters, digits and ' ._+-'");
    if (geteuid() != 0)
        return error_set(error, ERROR_USAGE, "fix", "Only root can install an AppArmor profile",
                         arena_format(arena, "Run: sudo '%s/sandgate' doctor --fix",
                                      path_folder(launcher, arena)));
    return profile_install(launcher, arena, error);
}
