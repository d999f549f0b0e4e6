/* job.h: what clients and the broker both work out from a Job. */
#pragma once

#include "proto/schema.h"

bool job_has_program(const PbJob *job);

/* How long the job's "files" stream is: its chunked files, and then its chunked cases. */
uint64_t job_chunked_bytes(const PbJob *job);

/* Adds the parent's variables, where the job has none of that name. It points into the parent. */
void job_inherit_variables(PbJob *job, const PbJob *parent, struct arena *arena);
