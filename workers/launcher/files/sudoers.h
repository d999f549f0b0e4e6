/* sudoers.h: Finds out whether an image lets a user become root at will. */
#pragma once
#include <stdbool.h>

#include "base/arena.h"

/* Says whether the image that is the caller's root has sudo, and a rule that lets that user run
 * everything with no password. It knows only the usual forms of a rule that names the user. */
bool sudoers_allow_all(const char *user, struct arena *arena);
