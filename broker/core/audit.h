/* audit.h: Writes the gate's decisions to the audit log.
 *
 * A decision that starts a job is written with the job, before it runs. Other decisions are
 * collected for up to a second, and identical ones become one record with a count. So a flood of
 * refusals cannot fill the disk as fast as it arrives.
 *
 * Programs that watch the broker make the same read again and again. The first is recorded like any
 * other decision. Its repeats are counted for up to 15 minutes, and then get one record. */
#pragma once
#include "authz/gate.h"
#include "base/arena.h"

#define OUTCOME_ALLOWED "allowed"
#define OUTCOME_DENIED "denied"
#define CODE_FAIL_OPEN "authz.fail_open"

/* The most bytes of a command that listings and the audit log keep. */
#define SUMMARY_BYTES_MAX 200

struct core;

struct audit *audit_new(struct core *core);

/* Call audit_settle_reads, audit_flush and store_drain first. Accepts NULL. */
void audit_free(struct audit *audit);

/* Makes the record of one decision under the present policy. `principal` is NULL if the caller is
 * unknown. `refusal` is NULL if the call was allowed. The record points into both. */
PbAuditRecord *audit_describe(const struct core *core, const PbPrincipal *principal,
                              const struct decision *decision, const struct error *refusal,
                              struct arena *arena);

/* Adds a copy of the record to the log. */
void audit_note(struct audit *audit, const PbAuditRecord *record);

/* Does the same for an allowed call that only reads, unless it repeats a recent one. */
void audit_note_read(struct audit *audit, const PbAuditRecord *record);

/* Adds the records of the repeats that have been counted so far. */
void audit_settle_reads(struct audit *audit);

/* Submits the collected records to the store now. */
void audit_flush(struct audit *audit);
