/* excerpt.h: Keeps the start and the end of a text of any length, in a fixed space. A zeroed
 * excerpt is empty. */
#pragma once
#include <stdint.h>

#include "base/memory.h"
#include "proto/message.h"

#define EXCERPT_HALF_BYTES (16 * KIB)

struct excerpt {
    uint8_t bytes[2 * EXCERPT_HALF_BYTES];
    uint64_t size;     /* This counts all the bytes that were added. */
    uint64_t newlines; /* This counts all the newlines that were added. */
    /* This counts the lines before the excerpt, so that its note can give line numbers. */
    uint64_t lines_before;
};

void excerpt_add(struct excerpt *excerpt, Bytes data);

/* Returns the excerpt as text and empties it. A note replaces the middle if that did not fit. With
 * `more_follows`, an incomplete last character is kept until the rest of its bytes arrive. */
char *excerpt_take(struct excerpt *excerpt, bool more_follows, struct arena *arena);

/* Returns the excerpt of a complete text. */
char *excerpt_of(Bytes data, uint64_t lines_before, struct arena *arena);
