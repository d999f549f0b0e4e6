/* consent.h: where a job stands with the second person whose approval it needs. */
#pragma once

#include "broker/jobs/job.h"

/* A pending one, which expires as the policy says. */
PbConsent *consent_new(const struct broker *broker, struct arena *arena);

/* Each of these is for a job in PHASE_AWAITING_APPROVAL. The texts are copied. */
void consent_grant(struct job *job, const char *decider, const char *decision_hash);
void consent_reject(struct job *job, const char *decider, const char *decision_hash,
                    const char *reason);
void consent_expire(struct job *job);
