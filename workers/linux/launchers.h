/* launchers.h: Keeps a launcher for each layout of host folders that jobs have used lately. A
 * layout's folders are mounted once and its sandboxes are parked like any others, so only its first
 * job pays for them. */
#pragma once

#include "workers/linux/executors.h"

struct launchers;

/* Each launcher gets these settings, with its own layout. The strings in them must outlive it. */
struct launchers *launchers_new(struct event_base *loop, const struct executors_settings *settings);

/* Ends every job without a callback. Accepts NULL. */
void launchers_free(struct launchers *launchers);

/* Returns the executors for that layout. Their launcher may still be starting. Start a run in them
 * before the loop's next turn, because idle ones may be freed then. */
struct executors *launchers_obtain(struct launchers *launchers, const PbLayout *layout);
