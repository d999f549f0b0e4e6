/* needs.h: what a job asks of the gate. It is small, so it is kept while the job waits or runs. */
#pragma once

#include "proto/schema.h"

/* Whether a job has something to run. One in a held sandbox may only move files. */
bool job_has_program(const PbJob *job);

/* For a job that has been validated. It points into the job. */
PbNeeds *needs_of(const PbJob *job, struct arena *arena);
