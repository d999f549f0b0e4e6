/* scroll.h: a job's output as a chat shows it. It keeps the start, for a file, and the very end.
 * A zeroed one is empty. */
#pragma once
#include "base/memory.h"
#include "proto/message.h"

#define SCROLL_START_BYTES (2 * MIB)
#define SCROLL_END_BYTES 4096

struct scroll {
    Bytes start;
    uint8_t end[SCROLL_END_BYTES];
    size_t end_size;
    uint64_t size;
};

/* Leaves it empty, and usable. */
void scroll_clear(struct scroll *scroll);

void scroll_add(struct scroll *scroll, Bytes data);

/* All of it as text, if it has at most `size_max` bytes. Else that many from its head and its tail,
 * cut between characters, and a line that says how much lies between. */
char *scroll_excerpt(const struct scroll *scroll, size_t size_max, struct arena *arena);
