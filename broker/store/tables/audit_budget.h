/* audit_budget.h: Keeps the audit record within its size, in such a way that no caller can evict
 * another's records.
 *
 * A pass first counts each caller's bytes. If they are over the budget together, it finds the
 * largest allowance that fits if nobody keeps more than that, and removes the oldest records of
 * those who have more. A service's allowance is divided among its users in the same way.
 *
 * A pass goes a few thousand records at a time, on the store's thread. Two brokers can run one at
 * once, since both keep the same newest records. */
#pragma once
#include "broker/store/sql/database.h"

/* A pass frees this part of the budget, so the next is due when as much has been added. */
#define AUDIT_SPARE_PART 10

struct audit_pass;

struct audit_pass *audit_pass_new(uint64_t bytes_max);

/* Accepts NULL. */
void audit_pass_free(struct audit_pass *pass);

/* Does the next part. Start a new pass if this, or its transaction, fails. */
int audit_pass_advance(struct audit_pass *pass, struct database *database);

bool audit_pass_is_over(const struct audit_pass *pass);
