/* placement.h: Finds or makes the held sandbox that a job names. Making one at Acquire and at first
 * use are this same code, after the same gate. */
#pragma once

#include "broker/call.h"
#include "broker/jobs/job.h"

/* Before the gate: gives call->work what its sandbox was made with, and the authorization request
 * its needs. */
int placement_prepare(struct call *call, struct error *error);

/* Whether admitting the call would make a sandbox. */
bool placement_adds_sandbox(const struct call *call);

/* After the gate: finds or makes the sandbox, sees that there is room for it to run, and names it
 * in the metadata. */
int placement_admit(struct call *call, PbJobMetadata *metadata, struct error *error);

/* The registry tells of each job in a sandbox as it comes and goes. */
void placement_job_came(const struct job *job);
void placement_job_went(const struct job *job);

/* The job has its result. */
void placement_job_ended(const struct job *job);

/* Whether the job is in a sandbox that another broker has taken. */
bool placement_has_left(const struct job *job);

/* The worker that has the job's sandbox; NULL if it is away. */
struct worker *placement_worker(const struct job *job);

/* For the order that starts the job. */
PbPlacement *placement_describe(const struct job *job, struct arena *arena);
