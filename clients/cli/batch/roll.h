/* roll.h: the ids that the lines of a file have used so far. A zeroed one is empty. */
#pragma once

#include "base/index.h"

struct roll {
    struct arena *arena;
    struct index line_numbers;
};

void roll_done(struct roll *roll);

/* Returns the number of the first line that has the id, which is `line_number` if it is new. */
size_t roll_add(struct roll *roll, const char *id, size_t line_number);
