/* recheck.h: Authorizes running held sandboxes again when the policy or the tokens have changed.
 *
 * A sandbox is stopped if its latest user may no longer use it, or if anyone who left processes in
 * it may no longer run what they ran. An outage of the provider is not a denial: the sandbox runs
 * on, and is asked about again. */
#pragma once

#include "broker/held/sandbox.h"
#include "broker/job/job.h"

/* Remembers under whose right the job's processes run on, until the sandbox is next started. */
void recheck_note_leftovers(struct sandbox_table *table, const struct job *job);

/* Does nothing for a sandbox that is stopped. */
void recheck_sandbox(struct sandbox *sandbox);

/* After the policy has changed. */
void recheck_all(struct sandbox_table *table);

/* After tokens have changed. */
void recheck_tokens(struct sandbox_table *table);
