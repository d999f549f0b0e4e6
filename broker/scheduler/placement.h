/* placement.h: The scheduler uses this interface for jobs that run in a held sandbox. Such a job
 * does not queue for a slot, but goes to the worker that has the sandbox. held/placement.c
 * implements it. */
#pragma once
#include "broker/pool/worker.h"

struct placement {
    /* Returns the worker that has the job's sandbox, or NULL if that worker is away. */
    struct worker *(*pick_worker)(void *context, const struct job *job);
    /* Counts the sandbox as running, and describes it for the order that starts the job. Returns
     * NULL if another broker has taken the sandbox. */
    PbPlacement *(*prepare_start)(void *context, const struct job *job, struct arena *arena);

    /* The job has entered the registry, has got its result, or has left the registry. */
    void (*on_job_added)(void *context, const struct job *job);
    void (*on_job_ended)(void *context, const struct job *job);
    void (*on_job_removed)(void *context, const struct job *job);

    void (*on_worker_lost)(void *context, const struct worker *worker);
    void *context;
};
