/* piston_messages.h: Converts between Piston's messages and ours. */
#pragma once
#include "base/arena.h"
#include "broker/listeners/compat/members.h"

/* Fills in the job from a Piston request, except for its language. */
int piston_job_read(struct members *members, PbJob *job);

/* Adds `run` to the reply, and `compile` if the job was compiled. */
void piston_result_write(json_t *reply, const PbResult *result, const char *interleaved,
                         struct arena *arena);
