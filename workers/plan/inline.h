/* inline.h: Prepares inline Python jobs on the worker, and reads how they ended. */
#pragma once

#include "base/arena.h"
#include "proto/schema.h"

/* The text of runner.py. */
extern const char inline_runner[];

/* If the runner's note names something that it refused, this gives the result that error. */
void inline_note_adopt(const char *text, PbResult *result, struct arena *arena);
