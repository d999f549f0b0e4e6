/* checkpoint.h: records a sandbox's home as it is. The caller pauses its processes. */
#pragma once

#include "workers/launcher/archive/allowance.h"
#include "workers/launcher/archive/vault.h"

/* -E2BIG for too many files, and -EDQUOT past the allowance. Sockets are left out. */
int checkpoint_take(struct vault *vault, struct allowance *allowance);
