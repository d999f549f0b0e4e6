/* attachment.h: Cancels an attached job when its caller has disconnected.
 *
 * If the job has an idempotency key, the caller gets bounds.reconnect to come back. A waiting job
 * does not start meanwhile, because its caller may have been told that the call failed. These
 * functions do nothing to a job that is not attached. */
#pragma once
#include "broker/job/job.h"

/* The job's caller is now on that connection. */
void attachment_set(struct job *job, uint64_t connection);

/* Whether the job is attached and unfinished, and is not already waiting for its caller. */
bool attachment_is_live(const struct job *job);

/* The job's caller has disconnected. */
void attachment_lose(struct job *job);

/* The job's caller may be connected to another broker. The job is cancelled unless that broker
 * confirms this in time. */
void attachment_await(struct job *job);

/* Another broker has reported that the job's caller is connected to it. */
void attachment_confirm(struct job *job);

/* Call this for a job that has come from another broker, before it is queued. */
void attachment_inherit(struct job *job);
