/* seen_events.h: Remembers the latest events that the bridge has seen, so that it can drop repeats.
 * The oldest are forgotten first. For older events, and after a restart, the broker's idempotency
 * keys prevent a second run. */
#pragma once
#include "proto/message.h"

struct seen_events;

struct seen_events *seen_events_new(void);
void seen_events_free(struct seen_events *seen);

enum seen_events_match {
    SEEN_EVENTS_NEW,       /* The name is new, and is remembered from now on. */
    SEEN_EVENTS_SAME,      /* The name was seen before with the same content. */
    SEEN_EVENTS_DIFFERENT, /* The name was seen before with other content. */
};

enum seen_events_match seen_events_note(struct seen_events *seen, const char *name, Bytes content);
