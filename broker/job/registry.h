/* registry.h: The registry holds this broker's jobs until their results are stored. It finds them
 * by id, and bounds the number and size of those that wait. */
#pragma once
#include "broker/job/accounts.h"
#include "broker/job/job.h"

struct registry {
    struct core *core;
    struct accounts *accounts;
    struct index by_id;
    struct jobs all;
    uint64_t waiting_jobs;
    uint64_t waiting_bytes;
};

void registry_init(struct registry *registry, struct core *core);

/* Drops the jobs that are left. */
void registry_done(struct registry *registry);

/* The registry holds a reference to the job until it is removed. */
void registry_add(struct registry *registry, struct job *job);
void registry_remove(struct job *job);

/* Returns NULL if the job is not in the registry. */
struct job *registry_find(const struct registry *registry, const char *id);

/* Updates the totals and the owner's account after a job's phase, worker or input has changed. */
void registry_recount(struct job *job);

uint32_t registry_running_jobs(const struct registry *registry);

/* Fails if the bounds leave no room for that many more jobs and bytes to wait. */
int registry_budget_check(const struct registry *registry, uint64_t jobs, uint64_t bytes,
                          struct error *error);
