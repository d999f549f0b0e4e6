/* checkpoint.h: Records a sandbox's files in a new checkpoint. The caller pauses its processes. */
#pragma once

#include "workers/launcher/archive/allowance.h"
#include "workers/launcher/archive/checkpoint_store.h"

/* -E2BIG for too many files, and -EDQUOT past the allowance. Sockets are left out. */
int checkpoint_take(struct checkpoint_store *store, struct allowance *allowance);
