/* lifecycle.h: Moves jobs from one phase to the next. The phases are drawn in job.h.
 *
 * Memory changes first and the store follows in the same order. What others can see (an order to a
 * worker, a result) waits for the commit. */
#pragma once
#include "broker/jobs/job.h"

/* Registers a new job, and reserves a slot if it could start at once. Its row is written next. */
void lifecycle_begin(struct job *job);

/* The row was written, or was not. */
void lifecycle_admitted(struct job *job, Bytes payload);
void lifecycle_discard(struct job *job);

/* A job that was running under an earlier broker waits, for one lease, for its worker. */
void lifecycle_reattach(struct job *job);

/* Takes the job out of the registry, its queue and its slot, since another broker keeps it now. */
void lifecycle_withdraw(struct job *job);

/* Queues a job that has no lease, or lets it wait for its files, its approval or its
 * reauthorization. */
void lifecycle_enqueue(struct job *job);

/* The job's grant, reauthorization or approval has changed. If it is waiting, it moves to the right
 * place. */
void lifecycle_reconsider(struct job *job);

/* Leases queued jobs for as long as there are free slots. */
void lifecycle_dispatch(struct broker *broker);

/* Ends the job with a result, of which it takes a copy. Does nothing if it already has one. */
void lifecycle_finish(struct job *job, const PbResult *result);

enum interruption {
    INTERRUPTION_LOST, /* It may have run, so running it again costs a retry. */
    INTERRUPTION_HANDED_BACK,
    INTERRUPTION_NEVER_STARTED, /* It does not count among the result's `attempts` either. */
};

/* Its worker will not finish it. */
void lifecycle_interrupt(struct job *job, enum interruption how, const char *reason);

/* Ends the job wherever it is: as cancelled, or with `error` unless that is NULL. */
void lifecycle_stop(struct job *job, const struct error *error);
