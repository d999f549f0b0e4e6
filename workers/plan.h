/* plan.h: turns an approved job into what its sandbox has to do. */
#pragma once
#include "proto/error.h"
#include "workers/launcher/protocol.h"

/* The plan points into the job. `cores` is how many processors the worker may use. */
int plan_make(struct arena *arena, const PbJob *job, const PbLimits *limits, uint32_t cores,
              PbPlan **ret_plan, struct error *error);

/* Gives a file in memory that holds the plan. */
int plan_write(const PbPlan *plan, int *ret_fd);

struct job_limits plan_limits(const PbLimits *limits);

/* Where a job would find a program on its default PATH; NULL if it would not. */
char *plan_locate(const char *program, struct arena *arena);
