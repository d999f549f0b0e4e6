/* backfill.h: After an upgrade of the store, this indexes the older jobs for searches. It does a
 * few at a time, newest first, while the broker goes on with its work. */
#pragma once

struct core;

struct backfill *backfill_new(struct core *core);

/* Drain the store first. Accepts NULL. */
void backfill_free(struct backfill *backfill);
