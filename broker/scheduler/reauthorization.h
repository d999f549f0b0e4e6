/* reauthorization.h: Asks the gate again about admitted jobs when the policy or the tokens have
 * changed. A job whose caller has lost the right to run it is stopped, with the verdict `denied`.
 *
 * A waiting job does not start until the gate has answered. If an external provider cannot be
 * reached, the gate is asked again later, and a running job carries on meanwhile. */
#pragma once
#include "broker/scheduler/lifecycle.h"

struct reauthorization;

struct reauthorization *reauthorization_new(struct scheduler *scheduler);

/* Call this before authority_done. */
void reauthorization_free(struct reauthorization *reauthorization);

/* Call this after the policy has changed. */
void reauthorize_all(struct reauthorization *reauthorization);

/* Call this for a job that has come from another broker. */
void reauthorize_job(struct reauthorization *reauthorization, struct job *job);

/* Stops the jobs whose callers' tokens are no longer valid. */
void reauthorize_tokens(struct reauthorization *reauthorization);
