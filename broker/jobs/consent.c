#include "broker/jobs/consent.h"

#include "base/clock.h"
#include "base/text.h"
#include "broker/audit.h"
#include "broker/jobs/lifecycle.h"
#include "broker/jobs/record.h"

PbConsent *consent_new(const struct broker *broker, struct arena *arena)
{
    PbConsent *consent = pb_consent_new(arena);

    consent->state = CONSENT_PENDING;
    consent->expires_ms =
        (uint64_t)clock_calendar_ms() + broker->authority.policy->bounds.approval_ms;
    return consent;
}

static void consent_settle(struct job *job, char *state, const char *decider,
                           const char *decision_hash)
{
    PbConsent *consent = job->ticket->consent;

    consent->state = state;
    consent->decided_by = arena_string(job->arena, decider);
    consent->decision_hash = arena_string(job->arena, decision_hash);
}

static void job_refuse(struct job *job, const struct error *error)
{
    const char *rule = arena_format(job->arena, "profiles.%s.safety.require_approval",
                                    job->ticket->needs->profile);

    audit_note_job(job, "approval", &(struct decision){.rule = rule, .user_role = ""}, error);
    record_update(job, NULL, NULL);
    lifecycle_stop(job, error);
}

void consent_grant(struct job *job, const char *decider, const char *decision_hash)
{
    consent_settle(job, CONSENT_GRANTED, decider, decision_hash);
    /* It has as long again to start. */
    job->ticket->consent->expires_ms = consent_new(job->broker, job->arena)->expires_ms;
    /* Who let it run is written before its lease is. */
    audit_flush(job->broker->audit);
    lifecycle_reconsider(job);
}

void consent_reject(struct job *job, const char *decider, const char *decision_hash,
                    const char *reason)
{
    struct error error;

    consent_settle(job, CONSENT_REJECTED, decider, decision_hash);
    error_set(&error, ERROR_APPROVAL_REJECTED, job->id, decider,
              text_is_empty(reason) ? "-" : reason);
    job_refuse(job, &error);
}

void consent_expire(struct job *job)
{
    struct error error;

    consent_settle(job, CONSENT_EXPIRED, "", "");
    error_set(&error, ERROR_APPROVAL_EXPIRED, job->id);
    job_refuse(job, &error);
}
