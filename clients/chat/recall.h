/* recall.h: the latest things that the bridge has seen, so that it can drop repeats. The oldest are
 * forgotten first. Beyond that, and across a restart, the broker's idempotency keys hold. */
#pragma once
#include "proto/message.h"

struct recall;

struct recall *recall_new(void);
void recall_free(struct recall *recall);

enum recollection {
    RECALL_NEW,       /* It is remembered from now on. */
    RECALL_SAME,      /* The name came before, with that content. */
    RECALL_DIFFERENT, /* It came with another. */
};

enum recollection recall_note(struct recall *recall, const char *name, Bytes content);
