/* approval.h: Tracks the approval that some jobs need from a second person. */
#pragma once
#include "broker/job/job.h"

/* Returns a pending approval, which expires when the policy says. */
PbApprovalRecord *approval_new(const struct core *core, struct arena *arena);

/* The job must be awaiting approval. These copy their strings. */
void approval_grant(struct job *job, const char *decider, const char *decision_hash);
void approval_reject(struct job *job, const char *decider, const char *decision_hash,
                     const char *reason);
void approval_expire(struct job *job);
