/* call_job.h: Connects a call with the job that it names or starts. It finds the job, and ties an
 * attached job to the connection of the call that follows it. */
#pragma once
#include "broker/rpc/call.h"

/* Sets call->job from the registry or the store, and runs `next`. If the job does not exist or the
 * caller may not see it, the call is refused, with the same error in both cases. A call that would
 * change another broker's job is forwarded to that broker instead. */
void call_find_job(struct call *call, const char *id, void (*next)(struct call *call));

/* A router calls this to finish call_find_job, once it has set call->job or found no job. */
void call_enter_job(struct call *call, const char *id, void (*next)(struct call *call));

/* Forwards the call, and returns true, if it would change a job that another broker owns. */
bool call_forward_to_owner(struct call *call);

/* Answers a call whose job has been admitted, in the way that its method says. */
void call_follow_job(struct call *call);

/* Returns how long the call may wait for the job that it started. A stock NNG client repeats a call
 * after a minute, which would start a second job unless the call has an idempotency key. */
uint32_t call_timeout_ms(const struct call *call);

/* Attaches the call's job to the call's connection, if the job is the caller's and is attached. */
void call_attach(struct call *call);

/* Call this when the caller will get no answer. It undoes call_attach. */
void call_detach(struct call *call);

/* Call this when an attached job's connection has gone. If its caller is already waiting on another
 * connection, the job moves to that one. Otherwise it loses its attachment. */
void job_reattach(struct broker *broker, struct job *job);
