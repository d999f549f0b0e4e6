/* restore.h: Builds a sandbox's files from a checkpoint. */
#pragma once

#include "workers/launcher/archive/checkpoint_store.h"
#include "workers/launcher/archive/write_budget.h"

/* As a new folder in the budget's, which no job can see yet. Unless the checkpoint has owners,
 * its files get that of the checkpoint store's own home. */
int restore_build(const struct checkpoint_store *store, uint32_t number,
                  struct write_budget *budget, const char *name);
