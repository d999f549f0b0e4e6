/* review.h: takes jobs that were already admitted back to the gate, when policy or tokens have
 * changed. A job whose right has gone is stopped, with the verdict `denied`.
 *
 * A job does not start while it is under review. If an external provider cannot be reached, the job
 * stays under review, and a running one runs on: an outage is not a denial. */
#pragma once

#include "broker/jobs/job.h"

struct review *review_new(struct broker *broker);

/* Before the authority is done with. Accepts NULL. */
void review_free(struct review *review);

/* After the policy has changed. */
void review_all(struct review *review);

/* For a job that has just come from another broker. */
void review_job(struct job *job);

/* After tokens have changed: drops the jobs and workers of those that are no longer valid, and does
 * so again whenever one expires. */
void review_tokens(struct review *review);
