/* plan.h: Turns an approved job into a plan of what its sandbox has to do. */
#pragma once
#include "proto/error.h"
#include "proto/model/operation.h"
#include "workers/profile/resolved_profile.h"

/* What a job will run in. */
struct plan_setting {
    const PbLimits *limits;
    uint32_t cores; /* How many processors the worker may use. */
    const char *home;
    struct resolved_profile resolved;
    struct string_list
        variables; /* NAME=VALUE, besides the usual ones. The job's own come after. */

    const PbLanguage *language;
    bool compiles;           /* The plan is for the compiler. */
    const PbManifest *built; /* What that made, if it has run. */

    enum operation operation;
    const void *operation_request; /* Of the type that proto/model/operation.h gives. */
    const char
        *code_folder; /* Where code goes if the home is shared with other jobs, or is an image's. */
};

/* The plan points into the job and the setting's texts. */
int plan_make(struct arena *arena, const PbJob *job, const struct plan_setting *setting,
              PbPlan **ret_plan, struct error *error);

/* How many threads a pool in the job should have. */
uint32_t plan_thread_count(const struct plan_setting *setting);

/* Where a job would find a program in those folders or on its usual PATH; NULL if it would not. */
char *plan_locate(const char *program, const struct string_list *first_folders,
                  struct arena *arena);
