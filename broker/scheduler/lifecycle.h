/* lifecycle.h: The scheduler takes each job from admission to its result, and leases waiting jobs
 * to free workers. The phases are described in job/job.h.
 *
 * Memory changes first, and the store follows in the same order. Anything that others can see, such
 * as an order to a worker or a result, waits until its write has been committed. */
#pragma once
#include "broker/job/registry.h"
#include "broker/pool/pool.h"
#include "broker/scheduler/placement.h"

struct scheduler {
    struct core *core;
    struct registry registry;
    struct pool pool;
    struct placement placement; /* Set this before adding a job in a sandbox or a worker. */
    struct event *pause;
};

void scheduler_init(struct scheduler *scheduler, struct core *core);
void scheduler_done(struct scheduler *scheduler);

/* Registers a new job, and reserves a slot if it could start at once. The caller then writes the
 * job's row, and calls lifecycle_admitted if that succeeded, or else lifecycle_discard. */
void lifecycle_begin(struct scheduler *scheduler, struct job *job);
void lifecycle_admitted(struct job *job, Bytes payload);
void lifecycle_discard(struct job *job);

/* Registers a job that was read from the store. It does nothing until lifecycle_resume. */
void lifecycle_add(struct scheduler *scheduler, struct job *job);

/* Carries on with such a job. If it was running, it is given to the same worker, whose lease the
 * caller must start. */
void lifecycle_resume(struct job *job);

/* Takes the job out of the registry, its queue and its slot, because another broker owns it now. */
void lifecycle_withdraw(struct job *job);

/* Puts a job that has no lease in the right waiting phase. */
void lifecycle_enqueue(struct job *job);

/* Call this when a job's grant or approval has changed. A waiting job moves to the right phase. */
void lifecycle_reconsider(struct job *job);

/* Leases queued jobs for as long as there are free slots. */
void lifecycle_dispatch(struct scheduler *scheduler);

/* Ends the job with a copy of the result. Does nothing if the job already has one. */
void lifecycle_finish(struct job *job, const PbResult *result);

enum interruption {
    INTERRUPTION_LOST,          /* The job may have run, so running it again costs a retry. */
    INTERRUPTION_HANDED_BACK,   /* A worker that is stopping gave the job back. */
    INTERRUPTION_NEVER_STARTED, /* The lease does not count among the result's `attempts`. */
};

/* Call this when a job's worker will not finish it. The job waits again, or ends as lost. */
void lifecycle_interrupt(struct job *job, enum interruption how, const char *reason);

/* Ends the job in any phase: with `error`, or as cancelled if that is NULL. */
void lifecycle_stop(struct job *job, const struct error *error);
