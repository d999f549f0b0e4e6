/* roll.h: which of a batch's jobs have been met in its file, and which have a result from an
 * earlier run. A job is known by its id, or if it has none by its line. A zeroed one is empty. */
#pragma once

#include <stdbool.h>

#include "base/index.h"

struct roll {
    struct arena *arena;
    struct index entries;
};

struct roll_entry {
    size_t line_number; /* Where it was first met; 0 if it has not been. */
    bool has_result;
};

void roll_done(struct roll *roll);

struct roll_entry *roll_obtain(struct roll *roll, const char *id, size_t line_number);

/* NULL if there is none. */
struct roll_entry *roll_find(const struct roll *roll, const char *id, size_t line_number);
