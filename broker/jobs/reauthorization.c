#include "broker/jobs/reauthorization.h"

#include <sys/param.h>

#include "base/clock.h"
#include "broker/audit.h"
#include "broker/held/recheck.h"
#include "broker/jobs/lifecycle.h"
#include "broker/jobs/registry.h"
#include "broker/pool/pool.h"

/* How many jobs may be with an external provider at once. */
#define SLOTS 8
#define RETRY_MS 1000

struct slot {
    struct reauthorization *reauthorization;
    struct job *job; /* NULL while it is free. */
    struct arena *arena;
    struct authz_request authz_request;
};

struct reauthorization {
    struct broker *broker;
    struct jobs pending;   /* Each with a reference. */
    struct jobs undecided; /* The provider failed on these. They rejoin the others after a pause. */
    struct slot slots[SLOTS];
    struct event *pause;
    struct event *expiry;
    bool is_filling;
};

static void job_refuse(struct job *job, const struct decision *decision,
                       const struct error *refusal)
{
    if (job->phase >= PHASE_FINISHING || job->metadata->cancelled)
        return;
    audit_note_job(job, "review", decision, refusal);
    lifecycle_stop(job, refusal);
}

static void job_conclude(struct job *job, const struct decision *decision,
                         const struct error *refusal)
{
    struct error narrowing;

    job->is_being_reauthorized = false;
    if (job->remote.is_one)
        return;
    if (refusal == NULL && job->phase == PHASE_RUNNING && job->metadata->snapshot != NULL &&
        grant_check_narrowing(decision->grant, job->metadata->snapshot, &narrowing) < 0) {
        job_refuse(job, &(struct decision){.rule = "profiles", .user_role = decision->user_role},
                   &narrowing);
        return;
    }
    if (refusal != NULL) {
        job_refuse(job, decision, refusal);
        return;
    }
    if (decision->has_failed_open)
        audit_note_job(job, "review", decision, NULL);
    job->grant = grant_copy(decision->grant, job->arena);
    lifecycle_reconsider(job);
}

static void slots_fill(struct reauthorization *reauthorization);

static void on_decided(void *context, const struct decision *decision, const struct error *refusal)
{
    struct slot *slot = context;
    struct reauthorization *reauthorization = slot->reauthorization;
    struct job *job = TAKE_POINTER(slot->job);

    if (refusal != NULL && refusal->retryable) {
        TAILQ_INSERT_TAIL(&reauthorization->undecided, job, reauthorization_link);
        if (!evtimer_pending(reauthorization->pause, NULL))
            timer_start(reauthorization->pause, RETRY_MS);
    } else {
        job_conclude(job, decision, refusal);
        job_release(job);
    }
    arena_free(TAKE_POINTER(slot->arena));
    slots_fill(reauthorization);
}

static void slot_take(struct slot *slot, struct job *job)
{
    TAILQ_REMOVE(&slot->reauthorization->pending, job, reauthorization_link);
    if (job->phase >= PHASE_FINISHING || registry_find(job->broker, job->id) != job) {
        job->is_being_reauthorized = false;
        job_release(job);
        return;
    }
    slot->job = job;
    slot->arena = arena_new();
    slot->authz_request = (struct authz_request){job->metadata->principal, PERMISSION_JOB_START,
                                                 .needs = job->metadata->needs};
    authority_decide(&job->broker->authority, &slot->authz_request, slot->arena, on_decided, slot);
}

/* The built-in roles decide at once, and so come back here from inside. */
static void slots_fill(struct reauthorization *reauthorization)
{
    if (reauthorization->is_filling)
        return;

    reauthorization->is_filling = true;
    for (struct slot *slot = reauthorization->slots; slot < reauthorization->slots + SLOTS; slot++)
        while (slot->job == NULL && !TAILQ_EMPTY(&reauthorization->pending))
            slot_take(slot, TAILQ_FIRST(&reauthorization->pending));
    reauthorization->is_filling = false;
    lifecycle_dispatch(reauthorization->broker);
}

static void job_add(struct reauthorization *reauthorization, struct job *job)
{
    if (TAKE(job->is_being_reauthorized, true))
        return;
    job_retain(job);
    TAILQ_INSERT_TAIL(&reauthorization->pending, job, reauthorization_link);
}

void reauthorize_job(struct job *job)
{
    job_add(job->broker->reauthorization, job);
    slots_fill(job->broker->reauthorization);
}

void reauthorize_all(struct reauthorization *reauthorization)
{
    struct job *job;

    /* Jobs leave the registry only when a write is reported, so not during these walks. */
    TAILQ_FOREACH (job, &reauthorization->broker->registry.all, registry_link)
        job_add(reauthorization, job);
    TAILQ_CONCAT(&reauthorization->pending, &reauthorization->undecided, reauthorization_link);
    slots_fill(reauthorization);
    recheck_all(reauthorization->broker);
    TAILQ_FOREACH (job, &reauthorization->broker->registry.all, registry_link)
        if (job->is_being_reauthorized)
            lifecycle_reconsider(job);
}

void reauthorize_tokens(struct reauthorization *reauthorization)
{
    struct broker *broker = reauthorization->broker;
    const struct keyring *keyring = broker->authority.keyring;
    int64_t next_expiry_ms = keyring_next_expiry_ms(keyring);
    struct error error;
    struct job *job;

    broker->authority.generation++;
    error_set(&error, ERROR_AUTH_INVALID_TOKEN, "token");
    TAILQ_FOREACH (job, &broker->registry.all, registry_link)
        if (!keyring_vouches_for(keyring, job->metadata->principal->token_id))
            job_refuse(job, &(struct decision){.rule = "identity", .user_role = ""}, &error);
    recheck_tokens(broker);
    pool_dismiss_unvouched(broker->pool);

    if (next_expiry_ms != 0)
        timer_start(reauthorization->expiry, MAX(next_expiry_ms - clock_calendar_ms(), 1));
}

static void on_pause_over(int fd, short what, void *context)
{
    struct reauthorization *reauthorization = context;

    TAILQ_CONCAT(&reauthorization->pending, &reauthorization->undecided, reauthorization_link);
    slots_fill(reauthorization);
}

static void on_expiry(int fd, short what, void *context)
{
    reauthorize_tokens(context);
}

struct reauthorization *reauthorization_new(struct broker *broker)
{
    struct reauthorization *reauthorization = memory_new(sizeof(*reauthorization));

    reauthorization->broker = broker;
    reauthorization->pause = timer_new(broker->loop, on_pause_over, reauthorization);
    reauthorization->expiry = timer_new(broker->loop, on_expiry, reauthorization);
    TAILQ_INIT(&reauthorization->pending);
    TAILQ_INIT(&reauthorization->undecided);
    for (size_t i = 0; i < SLOTS; i++)
        reauthorization->slots[i].reauthorization = reauthorization;
    return reauthorization;
}

void reauthorization_free(struct reauthorization *reauthorization)
{
    struct job *next;

    if (reauthorization == NULL)
        return;
    TAILQ_CONCAT(&reauthorization->pending, &reauthorization->undecided, reauthorization_link);
    for (struct job *job = TAILQ_FIRST(&reauthorization->pending); job != NULL; job = next) {
        next = TAILQ_NEXT(job, reauthorization_link);
        job_release(job);
    }
    for (size_t i = 0; i < SLOTS; i++) {
        job_release(reauthorization->slots[i].job);
        arena_free(reauthorization->slots[i].arena);
    }
    loop_forget(&reauthorization->pause);
    loop_forget(&reauthorization->expiry);
    free(reauthorization);
}
