#include "broker/scheduler/approval.h"

#include "base/clock.h"
#include "base/text.h"
#include "broker/core/audit.h"
#include "broker/job/record.h"
#include "broker/scheduler/lifecycle.h"

PbApprovalRecord *approval_new(const struct core *core, struct arena *arena)
{
    PbApprovalRecord *approval = pb_approval_record_new(arena);

    approval->state = APPROVAL_PENDING;
    approval->expires_ms = (uint64_t)clock_calendar_ms() + core_bounds(core)->approval_ms;
    return approval;
}

static void approval_settle(struct job *job, char *state, const char *decider,
                            const char *decision_hash)
{
    PbApprovalRecord *approval = job->metadata->approval;

    approval->state = state;
    approval->decided_by = arena_string(job->arena, decider);
    approval->decision_hash = arena_string(job->arena, decision_hash);
}

static void job_refuse(struct job *job, const struct error *error)
{
    const char *rule = arena_format(job->arena, "profiles.%s.safety.require_approval",
                                    job->metadata->needs->profile);

    job_audit(job, "approval", &(struct decision){.rule = rule, .user_role = ""}, error);
    record_update(job, NULL, NULL);
    lifecycle_stop(job, error);
}

void approval_grant(struct job *job, const char *decider, const char *decision_hash)
{
    approval_settle(job, APPROVAL_GRANTED, decider, decision_hash);
    /* The job gets the same time to start as it had to be approved. */
    job->metadata->approval->expires_ms = approval_new(job->core, job->arena)->expires_ms;
    /* The audit record of the approval must be stored before the job's lease is. */
    audit_flush(job->core->audit);
    lifecycle_reconsider(job);
}

void approval_reject(struct job *job, const char *decider, const char *decision_hash,
                     const char *reason)
{
    struct error error;

    approval_settle(job, APPROVAL_REJECTED, decider, decision_hash);
    error_set(&error, ERROR_APPROVAL_REJECTED, job->id, decider,
              text_is_empty(reason) ? "-" : reason);
    job_refuse(job, &error);
}

void approval_expire(struct job *job)
{
    struct error error;

    approval_settle(job, APPROVAL_EXPIRED, "", "");
    error_set(&error, ERROR_APPROVAL_EXPIRED, job->id);
    job_refuse(job, &error);
}
