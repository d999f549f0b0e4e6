/* account.h: Looks up the users of an image in its own /etc/passwd and /etc/group. */
#pragma once

#include "base/arena.h"

/* In a confined process: becomes USER or USER:GROUP, or stays root if `user` is empty, and gives
 * that user's home. -ENOENT for a name that the image lacks; any other error is for an id that is
 * not mapped. */
int account_assume(const char *user, struct arena *arena, const char **ret_home);
