/* restore.h: builds a home from a checkpoint. */
#pragma once

#include "workers/launcher/archive/allowance.h"
#include "workers/launcher/archive/vault.h"

/* As a new folder in the allowance's, which no job can see yet. Unless the checkpoint has owners,
 * its files get that of the vault's own home. */
int restore_build(const struct vault *vault, uint32_t number, struct allowance *allowance,
                  const char *name);
