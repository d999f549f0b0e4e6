/* account.h: Looks up the users of an image in its own /etc/passwd and /etc/group. */
#pragma once

#include "base/arena.h"

/* Switches a confined process to USER or USER:GROUP, and gives that user's home. An empty `user`
 * means root. Returns -ENOENT if the image has no such name. Any other error means that the id is
 * not mapped. */
int account_assume(const char *user, struct arena *arena, const char **ret_home);
