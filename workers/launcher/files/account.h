/* account.h: Looks up the users of an image in its own /etc/passwd and /etc/group. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/arena.h"

/* Looks up USER[:GROUP] in the image that is the caller's root. */
int account_find(const char *user, struct arena *arena, uid_t *ret_user, gid_t *ret_group);

/* Says whether that is the user's own group, or one that lists the user as a member. */
bool account_is_in_group(const char *user, const char *group);

/* These give the name that the sandbox has for an id, or else the id as text. */
char *account_user_name(uid_t user, struct arena *arena);
char *account_group_name(gid_t group, struct arena *arena);

struct login {
    const char *name; /* NULL if the user was given as a number that has no entry. */
    const char *home;
};

/* Switches a confined process to USER or USER:GROUP, and describes that user. An empty `user`
 * means root. Returns -ENOENT if the image has no such name. Any other error means that the id is
 * not mapped. */
int account_assume(const char *user, struct arena *arena, struct login *ret_login);
