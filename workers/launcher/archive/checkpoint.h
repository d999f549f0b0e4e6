/* checkpoint.h: Records a sandbox's files in a new checkpoint. The caller pauses its processes. */
#pragma once

#include "workers/launcher/archive/checkpoint_store.h"
#include "workers/launcher/archive/write_budget.h"

/* Returns -E2BIG if there are too many files, and -EDQUOT if they exceed the budget. Sockets are
 * left out. */
int checkpoint_take(struct checkpoint_store *store, struct write_budget *budget);
