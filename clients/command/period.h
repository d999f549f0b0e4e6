/* period.h: Reads the options --since and --until. */
#pragma once
#include "base/arena.h"

/* Converts a duration with a unit to the time that long ago. Any other text is returned unchanged,
 * for the broker to read. NULL becomes "". */
char *period_resolve(char *text, struct arena *arena);
