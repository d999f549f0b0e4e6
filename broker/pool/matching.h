/* matching.h: Decides which waiting job goes to which free worker.
 *
 * Workers say which images they have. Whether a language is there for a profile shows only when a
 * job needs it. So a worker that finds one missing is remembered for a while as lacking that need,
 * and the job goes to another at no cost. Jobs that the free workers cannot run wait in a
 * capability queue, where they hold up no others. If no worker can run a job, any takes it, and its
 * error names what is missing. */
#pragma once
#include "broker/pool/pool.h"

/* Whether the owner's quota, and the owner's share of the workers, let one more job run. */
bool matching_is_within_quota(const struct job *job);

/* One with a free slot that may run the job; NULL if there is none. */
struct worker *matching_find_worker(const struct job *job);

/* Takes the worker group's next job that can start from its queue. NULL if there is none. */
struct job *matching_next(struct worker_group *group, struct worker **ret_worker);

/* The job's worker lacks its language. Says whether another may have it. */
bool matching_note_lack(const struct job *job);
