/* approval.h: Tracks the approval that some jobs need from a second person. */
#pragma once

#include "broker/jobs/job.h"

/* A pending one, which expires as the policy says. */
PbApprovalRecord *approval_new(const struct broker *broker, struct arena *arena);

/* Each of these is for a job in PHASE_AWAITING_APPROVAL. The texts are copied. */
void approval_grant(struct job *job, const char *decider, const char *decision_hash);
void approval_reject(struct job *job, const char *decider, const char *decision_hash,
                     const char *reason);
void approval_expire(struct job *job);
