#include "broker/scheduler/reauthorization.h"

#include <sys/param.h>

#include "base/clock.h"
#include "broker/job/registry.h"
#include "broker/scheduler/lifecycle.h"

/* The gate is asked about at most this many jobs at once, to spare an external provider. */
#define SLOTS 8
#define RETRY_MS 1000

struct slot {
    struct reauthorization *reauthorization;
    struct job *job; /* NULL while it is free. */
    struct arena *arena;
    struct authz_request authz_request;
};

struct reauthorization {
    struct scheduler *scheduler;
    struct jobs pending;   /* The list holds a reference to each job. */
    struct jobs undecided; /* The provider failed on these. They rejoin the others after a pause. */
    struct slot slots[SLOTS];
    struct event *pause;
    bool is_filling;
};

static void job_refuse(struct job *job, const struct decision *decision,
                       const struct error *refusal)
{
    if (job->phase >= PHASE_FINISHING || job->metadata->cancelled)
        return;
    job_audit(job, "review", decision, refusal);
    lifecycle_stop(job, refusal);
}

static void job_conclude(struct job *job, const struct decision *decision,
                         const struct error *refusal)
{
    struct error narrowing;

    job->is_being_reauthorized = false;
    if (job->registry == NULL)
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
        job_audit(job, "review", decision, NULL);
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
    if (job->phase >= PHASE_FINISHING || job->registry == NULL) {
        job->is_being_reauthorized = false;
        job_release(job);
        return;
    }
    slot->job = job;
    slot->arena = arena_new();
    slot->authz_request = (struct authz_request){job->metadata->principal, PERMISSION_JOB_START,
                                                 .needs = job->metadata->needs};
    authority_decide(&job->core->authority, &slot->authz_request, slot->arena, on_decided, slot);
}

/* With the built-in roles, the gate answers at once, and its callback calls this function again.
 * The flag stops that recursion. */
static void slots_fill(struct reauthorization *reauthorization)
{
    if (reauthorization->is_filling)
        return;

    reauthorization->is_filling = true;
    for (struct slot *slot = reauthorization->slots; slot < reauthorization->slots + SLOTS; slot++)
        while (slot->job == NULL && !TAILQ_EMPTY(&reauthorization->pending))
            slot_take(slot, TAILQ_FIRST(&reauthorization->pending));
    reauthorization->is_filling = false;
    lifecycle_dispatch(reauthorization->scheduler);
}

static void job_add(struct reauthorization *reauthorization, struct job *job)
{
    if (TAKE(job->is_being_reauthorized, true))
        return;
    job_retain(job);
    TAILQ_INSERT_TAIL(&reauthorization->pending, job, reauthorization_link);
}

void reauthorize_job(struct reauthorization *reauthorization, struct job *job)
{
    job_add(reauthorization, job);
    slots_fill(reauthorization);
}

void reauthorize_all(struct reauthorization *reauthorization)
{
    const struct jobs *all = &reauthorization->scheduler->registry.all;
    struct job *job;

    /* These walks are safe, because a job leaves the registry only when a write is reported. */
    TAILQ_FOREACH (job, all, registry_link)
        job_add(reauthorization, job);
    TAILQ_CONCAT(&reauthorization->pending, &reauthorization->undecided, reauthorization_link);
    slots_fill(reauthorization);
    TAILQ_FOREACH (job, all, registry_link)
        if (job->is_being_reauthorized)
            lifecycle_reconsider(job);
}

void reauthorize_tokens(struct reauthorization *reauthorization)
{
    struct error error;
    struct job *job;

    error_set(&error, ERROR_AUTH_INVALID_TOKEN, "token");
    TAILQ_FOREACH (job, &reauthorization->scheduler->registry.all, registry_link)
        if (!token_table_is_valid(job->core->authority.tokens, job->metadata->principal->token_id))
            job_refuse(job, &(struct decision){.rule = "identity", .user_role = ""}, &error);
}

static void on_pause_over(int fd, short what, void *context)
{
    struct reauthorization *reauthorization = context;

    TAILQ_CONCAT(&reauthorization->pending, &reauthorization->undecided, reauthorization_link);
    slots_fill(reauthorization);
}

struct reauthorization *reauthorization_new(struct scheduler *scheduler)
{
    struct reauthorization *reauthorization = memory_new(sizeof(*reauthorization));

    reauthorization->scheduler = scheduler;
    reauthorization->pause = timer_new(scheduler->core->loop, on_pause_over, reauthorization);
    TAILQ_INIT(&reauthorization->pending);
    TAILQ_INIT(&reauthorization->undecided);
    for (size_t i = 0; i < SLOTS; i++)
        reauthorization->slots[i].reauthorization = reauthorization;
    return reauthorization;
}

void reauthorization_free(struct reauthorization *reauthorization)
{
    struct job *next;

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
    free(reauthorization);
}
