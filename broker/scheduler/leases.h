/* leases.h: Keeps each worker's lease. A worker that neither registers nor sends a heartbeat in
 * time is lost, and its jobs are interrupted. */
#pragma once
#include "broker/scheduler/lifecycle.h"

/* Adds or updates a worker, and compares its jobs with those that it says it has. Returns NULL if
 * the pool is full. */
struct worker *leases_register(struct scheduler *scheduler, const PbRegisterRequest *request,
                               const struct worker_identity *identity);

/* Starts the worker's lease again. */
void lease_renew(struct worker *worker);

/* Returns the job if `hold` names its latest lease and its result is not stored yet, or NULL. */
struct job *lease_find(const struct scheduler *scheduler, const PbHold *hold);

/* Call this when a connection has closed. A worker on the Unix socket is lost at once, because that
 * closes only when the worker dies. A worker on the network has until its lease ends. */
void leases_hang_up(struct scheduler *scheduler, uint64_t connection, bool is_local);

/* Drops the workers whose tokens are no longer valid. */
void leases_check_tokens(struct scheduler *scheduler);
