/* takeover.h: Moves a sandbox whose worker has gone to another worker on the same state folder.
 *
 * A worker reports the ids of the sandbox stores in its folder that no worker is using. An id is
 * random, so only a worker that can read the folder knows it. A sandbox is taken over only when it
 * is next needed, and only within its environment. The new worker moves the files to its own
 * sandbox store. */
#pragma once

#include "base/string_list.h"
#include "broker/call.h"
#include "broker/held/sandbox_record.h"

/* The vacant sandbox stores of the worker that is making this Register call, named as records name
 * them. They live in the arena. */
struct string_list takeover_list_sandbox_stores(const struct call *call, struct arena *arena);

/* Gives the sandbox to a worker that can take it over, if its own is away and there is one. */
void takeover_try(struct sandbox_record *held);
