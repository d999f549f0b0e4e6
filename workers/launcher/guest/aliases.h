/* aliases.h: Makes the links and bind mounts that the agent's arguments ask for. */
#pragma once
#include "workers/isolation/outcome.h"

/* The words come in threes, as protocol.h describes, and end with NULL. */
int aliases_make(char *const *words, struct failure *failure);
