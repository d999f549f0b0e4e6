/* recheck.h: Authorizes running held sandboxes again when the policy or the tokens have changed.
 *
 * A sandbox is stopped if its latest user may no longer use it, or if anyone who left processes in
 * it may no longer run them. If an external provider cannot be reached, the sandbox keeps running,
 * and the gate is asked again later. */
#pragma once

#include "broker/held/sandbox.h"
#include "broker/job/job.h"

/* Records which caller left processes running in the job's sandbox. The record is kept until the
 * sandbox is next started. */
void recheck_note_leftovers(struct sandbox_table *table, const struct job *job);

/* Asks the gate about one sandbox, unless it is stopped. */
void recheck_sandbox(struct sandbox *sandbox);

/* Call this after the policy has changed. */
void recheck_all(struct sandbox_table *table);

/* Call this after the tokens have changed. */
void recheck_tokens(struct sandbox_table *table);

/* Call this when a fork has been made. Its source may have gained processes since it was asked for.
 */
void recheck_note_fork(struct sandbox *fork, const struct sandbox *source);
