/* takeover.h: a sandbox whose worker has gone passes to another worker on the same state folder.
 *
 * A worker reports the ids of the shelves in its folder that no worker is using. An id is random,
 * so only a worker that can read the folder knows it. A sandbox is taken over only when it is next
 * needed, and only within its environment. The new worker moves the files to its own shelf. */
#pragma once

#include "base/words.h"
#include "broker/call.h"
#include "broker/held/tenancy.h"

/* The vacant shelves of the worker that is making this Register call, named as records name them.
 * They live in the arena. */
struct words takeover_list_shelves(const struct call *call, struct arena *arena);

/* Gives the sandbox to a worker that can take it over, if its own is away and there is one. */
void takeover_try(struct tenancy *tenancy);
