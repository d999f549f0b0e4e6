/* seen_events.h: Remembers the latest events that the bridge has seen, so that it can drop repeats.
 * The oldest are forgotten first. Beyond that, and across a restart, the broker's idempotency keys
 * hold. */
#pragma once
#include "proto/message.h"

struct seen_events;

struct seen_events *seen_events_new(void);
void seen_events_free(struct seen_events *seen);

enum recollection {
    SEEN_EVENTS_NEW,       /* It is remembered from now on. */
    SEEN_EVENTS_SAME,      /* The name came before, with that content. */
    SEEN_EVENTS_DIFFERENT, /* It came with another. */
};

enum recollection seen_events_note(struct seen_events *seen, const char *name, Bytes content);
