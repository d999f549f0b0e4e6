/* plan.h: turns an approved job into what its sandbox has to do. */
#pragma once
#include "proto/error.h"
#include "workers/launcher/protocol.h"

/* What a job will run in. */
struct plan_setting {
    const PbLimits *limits;
    uint32_t cores; /* How many processors the worker may use. */
    const char *home;
};

/* The plan points into the job and the setting's texts. */
int plan_make(struct arena *arena, const PbJob *job, const struct plan_setting *setting,
              PbPlan **ret_plan, struct error *error);

/* Gives a file in memory that holds the plan. */
int plan_write(const PbPlan *plan, int *ret_fd);

struct job_limits plan_limits(const PbLimits *limits);

/* Where a job would find a program on its default PATH; NULL if it would not. */
char *plan_locate(const char *program, struct arena *arena);
