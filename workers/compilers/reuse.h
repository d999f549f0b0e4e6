/* reuse.h: Decides when one owner's compilation is identical to an earlier one, so that its result
 * can be used again. */
#pragma once
#include "base/clock.h"
#include "workers/plan/plan.h"

/* A result is reused for this long after it was made. That bounds how long a change can go
 * unnoticed that no stamp covers, such as an edit of a header in /usr. */
#define REUSE_MS (60 * SECOND_MS)

/* Returns a name that only identical compilations in a new sandbox have. Returns NULL if this one
 * could give another result each time. `setting` is the compiler's, without any cache. */
char *reuse_name(const PbJob *job, const struct plan_setting *setting, struct arena *arena);

/* Whether the compiler ended by itself, and not by a limit, a signal or a fault of ours. */
bool compiler_has_exited(const PbResult *result);
