#include "broker/jobs/review.h"

#include "broker/audit.h"
#include "broker/jobs/lifecycle.h"

void review_job(struct job *job)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct broker *broker = job->broker;
    const PbTicket *ticket = job->ticket;
    struct petition petition = {ticket->principal, PERMISSION_JOB_START, .needs = ticket->needs};
    struct decision decision;
    struct error error;

    if (job->phase >= PHASE_FINISHING || ticket->cancelled)
        return;
    if (gate_decide(broker->policy, broker->keyring, &petition, arena, &decision, &error) == 0) {
        /* A running job keeps the limits that it was started under. */
        if (job->phase != PHASE_RUNNING || job->grant == NULL)
            job->grant = grant_copy(decision.grant, job->arena);
        return;
    }

    PbAuditRecord *record = audit_describe(broker, ticket->principal, decision.rule, &error, arena);
    record->method = "review";
    record->job_id = job->id;
    record->summary = ticket->summary;
    audit_note(broker->audit, record);
    lifecycle_stop(job, &error);
}

void review_all(struct broker *broker)
{
    struct job *job;

    /* Jobs leave the registry only when a write is reported, so not during this walk. */
    TAILQ_FOREACH (job, &broker->registry.all, registry_link)
        review_job(job);
}
