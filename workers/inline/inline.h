/* inline.h: Prepares inline Python jobs on the worker, and reads how they ended. */
#pragma once

#include "proto/schema.h"

/* The text of runner.py. */
extern const char inline_runner[];

/* If the runner noted a name that it refused, gives the result that error. */
void inline_note_adopt(int note_fd, PbResult *result, struct arena *arena);
