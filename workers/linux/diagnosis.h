/* diagnosis.h: Explains a failed set-up step by its likely cause on this host, and gives the
 * cure. */
#pragma once
#include "base/arena.h"
#include "proto/error.h"
#include "workers/isolation/outcome.h"

/* Fills sandbox.setup_failed, and returns a negative errno. */
int diagnosis_explain(const struct failure *failure, struct error *error);

/* "cannot STEP PATH (reason)" */
char *diagnosis_describe(const struct failure *failure, struct arena *arena);

/* How to get a cgroup on this host, as a sentence. */
const char *diagnosis_cgroup_cure(void);
