/* retention.h: Removes expired results and audit records, a few at a time. */
#pragma once
#include "proto/schema.h"

struct core;

struct retention *retention_new(struct core *core);

/* Drain the store first. Accepts NULL. */
void retention_free(struct retention *retention);

/* Call this when an audit record has been stored. */
void retention_count_audit(struct retention *retention, const PbAuditRecord *record);

/* Call this when a job's output has been stored. */
void retention_count_output(struct retention *retention, uint64_t bytes);
