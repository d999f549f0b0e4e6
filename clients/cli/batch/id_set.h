/* id_set.h: Remembers the ids that the lines of a batch file have used so far. A zeroed set is
 * empty. */
#pragma once

#include "base/index.h"

struct id_set {
    struct arena *arena;
    struct index line_numbers;
};

void id_set_done(struct id_set *ids);

/* Returns the number of the first line that has the id, which is `line_number` if it is new. */
size_t id_set_add(struct id_set *ids, const char *id, size_t line_number);
