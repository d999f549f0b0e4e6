/* plan.h: Turns an approved job into a plan of what its sandbox has to do. */
#pragma once
#include "proto/error.h"
#include "proto/model/operation.h"
#include "workers/profile/resolved_profile.h"

/* Holds everything besides the job that a plan depends on. */
struct plan_setting {
    const PbLimits *limits;
    uint32_t cores; /* How many processors the worker may use. */
    const char *home;
    const char *user_name;
    struct resolved_profile resolved;
    struct string_list variables; /* Extra variables, as NAME=VALUE. The job's own override them. */
    const char *certificates;     /* If this is set, the job trusts these authorities, in PEM. */

    const PbLanguage *language;
    bool compiles;              /* The plan is for the compiler. */
    const PbCacheRecord *cache; /* The compiler's cache, if the layout shows one. */
    bool starts_kernel;         /* The plan is for the start of a notebook cell's kernel. */
    const PbManifest *built;    /* The files that the compiler made, if it has run. */

    enum operation operation;
    const void *operation_request; /* Of the type that proto/model/operation.h gives. */
    const char *code_folder; /* In a held sandbox, this is the folder for code. Else it is NULL. */
};

/* The plan points into the job and into the setting's strings. */
int plan_make(struct arena *arena, const PbJob *job, const struct plan_setting *given,
              PbPlan **ret_plan, struct error *error);

/* Returns how many threads a thread pool in the job should have. */
uint32_t plan_thread_count(const struct plan_setting *setting);
