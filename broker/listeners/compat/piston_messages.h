/* piston_messages.h: Converts between Piston's messages and ours. */
#pragma once
#include "base/arena.h"
#include "broker/listeners/compat/members.h"

/* Fills all but the language. */
int piston_job_read(struct members *members, PbJob *job);

/* Adds `run`, and `compile` if there was one. */
void piston_result_write(json_t *reply, const PbResult *result, const char *interleaved,
                         struct arena *arena);
