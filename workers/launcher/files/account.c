#include "workers/launcher/files/account.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "workers/isolation/view.h"
#include "workers/launcher/files/regular.h"

#define GROUPS_MAX 256

static void table_close(FILE *table)
{
    if (table != NULL)
        fclose(table);
}
DEFINE_RELEASE(FILE *, table_close)

struct account {
    const char *name; /* NULL if the user was given as a number that has no entry. */
    const char *home;
    uid_t user;
    gid_t group;
    gid_t groups[GROUPS_MAX];
    size_t group_count;
};

/* Returns NULL if the file is missing, or if a job has replaced it with something that is not a
 * file. */
static FILE *table_open(const char *path)
{
    struct stat facts;
    int fd = -1;

    return regular_open(AT_FDCWD, path, O_RDONLY, &fd, &facts) == 0 ? fdopen(fd, "r") : NULL;
}

static int user_find(const char *wanted, struct account *account, struct arena *arena)
{
    AUTO(table_close) FILE *table = table_open("/etc/passwd");
    uint32_t number = 0;
    bool is_number = text_equal(wanted, "root") || units_parse_count(wanted, &number) == 0;

    for (const struct passwd *entry; table != NULL && (entry = fgetpwent(table)) != NULL;) {
        if (is_number ? entry->pw_uid == number : text_equal(entry->pw_name, wanted)) {
            *account = (struct account){arena_string(arena, entry->pw_name),
                                        arena_string(arena, text_or_empty(entry->pw_dir)),
                                        entry->pw_uid, entry->pw_gid};
            return 0;
        }
    }
    *account = (struct account){NULL, SANDBOX_HOME, number, number};
    return is_number ? 0 : -ENOENT;
}

static bool group_has_member(const struct group *group, const char *name)
{
    for (char *const *member = group->gr_mem; name != NULL && member != NULL && *member != NULL;
         member++)
        if (text_equal(*member, name))
            return true;
    return false;
}

/* `wanted` is NULL for the user's own group. */
static int groups_find(const char *wanted, struct account *account)
{
    AUTO(table_close) FILE *table = table_open("/etc/group");
    bool is_found = wanted == NULL || units_parse_count(wanted, &account->group) == 0;

    for (const struct group *entry; table != NULL && (entry = fgetgrent(table)) != NULL;) {
        if (!is_found && text_equal(entry->gr_name, wanted)) {
            account->group = entry->gr_gid;
            is_found = true;
        }
        if (account->group_count < GROUPS_MAX && group_has_member(entry, account->name))
            account->groups[account->group_count++] = entry->gr_gid;
    }
    return is_found ? 0 : -ENOENT;
}

static int account_switch(const struct account *account)
{
    /* The kernel takes an id of -1 to mean "do not change", which would leave the job as root. */
    if (account->user == (uid_t)-1 || account->group == (gid_t)-1)
        return -EINVAL;

    /* A namespace with only one id refuses setgroups, and does not need it. */
    if ((setgroups(account->group_count, account->groups) < 0 && errno != EPERM) ||
        setresgid(account->group, account->group, account->group) < 0)
        return errno_status(-1);
    return errno_status(setresuid(account->user, account->user, account->user));
}

static int account_read(const char *user, struct arena *arena, struct account *account)
{
    char *group = arena_string(arena, text_is_empty(user) ? "root" : user);
    const char *name = strsep(&group, ":");
    int status = user_find(name, account, arena);

    return status == 0 && !text_is_empty(user) ? groups_find(group, account) : status;
}

int account_find(const char *user, struct arena *arena, uid_t *ret_user, gid_t *ret_group)
{
    struct account account;
    int status = account_read(user, arena, &account);

    *ret_user = account.user;
    *ret_group = account.group;
    return status;
}

bool account_is_in_group(const char *user, const char *group)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct account account;

    if (user_find(user, &account, arena) < 0)
        return false;

    gid_t own_group = account.group;
    if (groups_find(group, &account) < 0)
        return false;
    for (size_t i = 0; i < account.group_count; i++)
        if (account.groups[i] == account.group)
            return true;
    return account.group == own_group;
}

char *account_user_name(uid_t user, struct arena *arena)
{
    char *number = arena_format(arena, "%u", user);
    struct account account;

    user_find(number, &account, arena);
    return account.name != NULL ? text_shorten(arena, account.name, LOGIN_NAME_MAX) : number;
}

char *account_group_name(gid_t group, struct arena *arena)
{
    AUTO(table_close) FILE *table = table_open("/etc/group");

    for (const struct group *entry; table != NULL && (entry = fgetgrent(table)) != NULL;)
        if (entry->gr_gid == group)
            return text_shorten(arena, entry->gr_name, LOGIN_NAME_MAX);
    return arena_format(arena, "%u", group);
}

int account_assume(const char *user, struct arena *arena, struct login *ret_login)
{
    struct account account;
    int status = account_read(user, arena, &account);

    if (status == 0 && !text_is_empty(user))
        status = account_switch(&account);
    if (status == 0)
        *ret_login = (struct login){account.name, account.home};
    return status;
}
