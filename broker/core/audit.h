/* audit.h: Writes the gate's decisions to the audit record.
 *
 * A decision that starts a job is written with the job, before it runs. Others gather for up to a
 * second, with identical ones counted together, so that a flood of refusals cannot fill the disk at
 * the rate at which it arrives. */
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

/* Flush it, and settle the store, first. Accepts NULL. */
void audit_free(struct audit *audit);

/* A record of one decision under the present policy. `principal` is NULL if there is none, and
 * `refusal` if the decision was to allow. The record points into both of them. */
PbAuditRecord *audit_describe(const struct core *core, const PbPrincipal *principal,
                              const struct decision *decision, const struct error *refusal,
                              struct arena *arena);

/* Copies the record. */
void audit_note(struct audit *audit, const PbAuditRecord *record);

/* Hands what has gathered to the store. */
void audit_flush(struct audit *audit);
