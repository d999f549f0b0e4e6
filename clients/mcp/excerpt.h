/* excerpt.h: Keeps the start and the end of a text of any length, in a fixed space. A zeroed one is
 * empty. */
#pragma once
#include <stdint.h>

#include "base/memory.h"
#include "proto/message.h"

#define EXCERPT_HALF_BYTES (16 * KIB)

struct excerpt {
    uint8_t bytes[2 * EXCERPT_HALF_BYTES];
    uint64_t size;         /* Of all that was added. */
    uint64_t newlines;     /* Likewise. */
    uint64_t lines_before; /* How many lines came before it, for the numbers in the note. */
};

void excerpt_add(struct excerpt *excerpt, Bytes data);

/* Gives it as text, with a note in place of its middle if that did not fit, and empties it. If
 * `more_follows`, a last character that is cut in two stays behind for the rest of its bytes. */
char *excerpt_take(struct excerpt *excerpt, bool more_follows, struct arena *arena);

/* The same for a text that is at hand. */
char *excerpt_of(Bytes data, uint64_t lines_before, struct arena *arena);
