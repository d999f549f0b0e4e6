/* sudoers.h: Finds out whether an image lets a user become root at will. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

/* Says whether sudo is installed, and would let that user run everything with no password. The
 * caller must be inside the image. It knows only the usual forms of a rule, and says no when it is
 * in doubt. */
bool sudoers_allow_all(uid_t user);
