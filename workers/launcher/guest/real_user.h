/* real_user.h: Keeps the programs of root's jobs from becoming another user, under a gVisor that
 * would let that user look into root's processes.
 *
 * Only the real user id is fixed. A program may still change its effective one, as sudo does,
 * because on any kernel such a program can make itself root again. */
#pragma once
#include "workers/launcher/host/filter.h"

/* Returns the seccomp filter that those programs load. */
struct filter real_user_filter(void);
