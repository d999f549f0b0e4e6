/* contents.h: Removes the bytes that file calls, copies and forwarded connections have brought out
 * of a held sandbox.
 *
 * Each of those runs as a job, so the bytes travel as the job's output. Unlike a program's output,
 * they go only to the caller, and are removed as soon as the caller has them. If nobody reads them,
 * they are removed when the job is cancelled or the sandbox is stopped. */
#pragma once
#include "broker/job/job.h"

/* Removes the output of a finished job that returned contents, and does nothing for other jobs. If
 * the job changed nothing, its idempotency key is freed too, so that a repeated call runs again. */
void contents_remove(struct job *job);

/* Does the same for all the finished jobs of one sandbox. */
void contents_remove_all(struct core *core, const char *owner, const char *sandbox_id);
