/* reauthorization.h: Authorizes admitted jobs again when the policy or the tokens have changed. A
 * job whose right has gone is stopped, with the verdict `denied`.
 *
 * A job does not start while it is under reauthorization. If an external provider cannot be
 * reached, the job stays under reauthorization, and a running one runs on: an outage is not a
 * denial. */
#pragma once

#include "broker/jobs/job.h"

struct reauthorization *reauthorization_new(struct broker *broker);

/* Before the authority is done with. Accepts NULL. */
void reauthorization_free(struct reauthorization *reauthorization);

/* After the policy has changed. */
void reauthorize_all(struct reauthorization *reauthorization);

/* For a job that has just come from another broker. */
void reauthorize_job(struct job *job);

/* After tokens have changed: drops the jobs and workers of those that are no longer valid, and does
 * so again whenever one expires. */
void reauthorize_tokens(struct reauthorization *reauthorization);
