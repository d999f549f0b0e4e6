/* contents.h: Handles the bytes that file calls, copies and forwarded connections bring out of a
 * held sandbox.
 *
 * Each of them runs as a job, so these bytes travel as its output. They are not job output, though:
 * only the caller gets them, and they are removed as soon as it has. What nobody comes for is
 * removed when the job is cancelled or the sandbox is stopped. */
#pragma once

#include "broker/call.h"
#include "broker/held/sandbox_record.h"
#include "broker/jobs/job.h"

/* Whether a job's output would be such contents. */
bool contents_are_output(const PbJobMetadata *metadata);

/* Whether Read, Watch and the like may give this call its job's output. True for any program. */
bool contents_may_stream(const struct call *call);

/* Removes the contents of a finished job. Does nothing for a job that has none. If the job changed
 * nothing, its idempotency key is freed too, so that a repeat of the call runs again. */
void contents_remove(struct job *job);

/* The same for all the finished jobs of a sandbox. */
void contents_remove_all(const struct sandbox_record *held);
