/* needs.h: what a job asks of the gate. It is small, so it is kept while the job waits or runs. */
#pragma once

#include "proto/schema.h"

/* For a job that has been validated. It points into the job. */
PbNeeds *needs_of(const PbJob *job, struct arena *arena);
