/* checkpoint.h: records a sandbox's home as it is. Its processes may be running meanwhile. */
#pragma once

#include "workers/launcher/archive/vault.h"

/* -E2BIG for too many files. Sockets are left out. */
int checkpoint_take(struct vault *vault);
