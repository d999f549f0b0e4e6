/* registry.h: Finds jobs in memory, and bounds the number and size of those that wait. */
#pragma once
#include "broker/call.h"
#include "broker/jobs/job.h"

/* The registry holds a reference from one to the other. */
void registry_add(struct job *job);
void registry_remove(struct job *job);

/* For the broker's exit. */
void registry_clear(struct broker *broker);

/* NULL unless the job is unfinished, or its result is not stored yet. */
struct job *registry_find(const struct broker *broker, const char *id);

/* Brings the budget up to date with a job whose phase or input has changed. */
void registry_recount(struct job *job);

/* Refuses, retryably, if that many more jobs and bytes may not wait. */
int registry_budget_check(const struct broker *broker, uint64_t jobs, uint64_t bytes,
                          struct error *error);

/* Sets call->job from memory or from the store, and runs `next`; or refuses the call. A job that
 * the caller may not see gets the same answer as one that does not exist. */
void registry_resolve(struct call *call, const char *id, void (*next)(struct call *call));
