/* audit_budget.h: Keeps the audit log within its size, in such a way that no caller can push out
 * another's records.
 *
 * A pass first counts each caller's bytes. If the total is over the budget, the pass finds the
 * largest limit per caller that fits, and removes the oldest records of the callers who are above
 * it. A service's bytes are divided among its users in the same way.
 *
 * A pass handles a few thousand records at a time, on the store's thread. Two brokers can run
 * passes at once, because both keep the same newest records. */
#pragma once
#include "broker/store/sql/database.h"

/* A pass frees one tenth of the budget. The next pass is due when that much has been added. */
#define AUDIT_SPARE_PART 10

struct audit_pass;

struct audit_pass *audit_pass_new(uint64_t bytes_max);

/* Accepts NULL. */
void audit_pass_free(struct audit_pass *pass);

/* Does the next step of the pass. If this or its transaction fails, start a new pass. */
int audit_pass_advance(struct audit_pass *pass, struct database *database);

bool audit_pass_is_over(const struct audit_pass *pass);
