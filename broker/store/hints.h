/* hints.h: telling the other brokers on PostgreSQL that there may be something new. A hint can be
 * lost, so they look by themselves too. It has its own connection and thread, because NOTIFY takes
 * a lock that the jobs' transactions should not wait for. */
#pragma once
#include "base/loop.h"

struct hints;

/* `on_hint` runs on the loop. */
int hints_new(struct event_base *loop, const char *url, void (*on_hint)(void *context),
              void *context, struct hints **ret_hints);

/* Accepts NULL. */
void hints_free(struct hints *hints);

/* Those that come close together are sent as one. */
void hints_send(struct hints *hints);
