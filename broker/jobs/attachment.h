/* attachment.h: Cancels an attached job when its caller's connection closes. With an idempotency
 * key, the caller has a while to come back. A job that is waiting does not start meanwhile, since
 * its caller may have been told that the call failed. These do nothing to other jobs. */
#pragma once
#include "broker/call.h"

/* The job's owner is on this call's connection now. */
void attachment_renew(struct call *call);

/* The call is ending with no answer for its caller. Its job loses the tie that it made. */
void attachment_drop(struct call *call);

/* The job has no connection. */
void attachment_lose(struct job *job);

/* The job's caller, if it has one, is at another broker. It is given time for that to be said. */
void attachment_await(struct job *job);

/* Another broker has said that the caller is there. */
void attachment_confirm(struct job *job);

/* The job has come from another broker. Call this before it is queued. */
void attachment_inherit(struct job *job);

void attachments_cut(struct broker *broker, uint64_t connection);
