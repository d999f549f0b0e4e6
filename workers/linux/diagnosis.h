/* diagnosis.h: Explains a failed set-up step by its likely cause on this host, and gives the
 * cure. */
#pragma once
#include "base/arena.h"
#include "proto/error.h"
#include "workers/isolation/outcome.h"

/* Sets the error to sandbox.setup_failed, and returns a negative errno. */
int diagnosis_explain(const struct failure *failure, struct error *error);

/* Returns "cannot STEP PATH (reason)". */
char *diagnosis_describe(const struct failure *failure, struct arena *arena);

/* Returns a sentence that says how to get a cgroup on this host. */
const char *diagnosis_cgroup_cure(void);
