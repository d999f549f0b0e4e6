#include "broker/jobs/review.h"

#include <sys/param.h>

#include "base/clock.h"
#include "broker/audit.h"
#include "broker/held/recheck.h"
#include "broker/jobs/lifecycle.h"
#include "broker/jobs/registry.h"
#include "broker/pool/pool.h"

/* How many jobs may be with an external provider at once. */
#define SEATS 8
#define RETRY_MS 1000

struct seat {
    struct review *review;
    struct job *job; /* NULL while it is free. */
    struct arena *arena;
    struct petition petition;
};

struct review {
    struct broker *broker;
    struct jobs pending;   /* Each with a reference. */
    struct jobs undecided; /* The provider failed on these. They rejoin the others after a pause. */
    struct seat seats[SEATS];
    struct event *pause;
    struct event *expiry;
    bool is_seating;
};

static void job_refuse(struct job *job, const struct decision *decision,
                       const struct error *refusal)
{
    if (job->phase >= PHASE_FINISHING || job->ticket->cancelled)
        return;
    audit_note_job(job, "review", decision, refusal);
    lifecycle_stop(job, refusal);
}

static void job_conclude(struct job *job, const struct decision *decision,
                         const struct error *refusal)
{
    struct error narrowing;

    job->is_under_review = false;
    if (job->mirror.is_one)
        return;
    if (refusal == NULL && job->phase == PHASE_RUNNING && job->ticket->footing != NULL &&
        grant_check_narrowing(decision->grant, job->ticket->footing, &narrowing) < 0) {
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

static void seats_fill(struct review *review);

static void on_decided(void *context, const struct decision *decision, const struct error *refusal)
{
    struct seat *seat = context;
    struct review *review = seat->review;
    struct job *job = TAKE_POINTER(seat->job);

    if (refusal != NULL && refusal->retryable) {
        TAILQ_INSERT_TAIL(&review->undecided, job, review_link);
        if (!evtimer_pending(review->pause, NULL))
            timer_start(review->pause, RETRY_MS);
    } else {
        job_conclude(job, decision, refusal);
        job_release(job);
    }
    arena_free(TAKE_POINTER(seat->arena));
    seats_fill(review);
}

static void seat_take(struct seat *seat, struct job *job)
{
    TAILQ_REMOVE(&seat->review->pending, job, review_link);
    if (job->phase >= PHASE_FINISHING || registry_find(job->broker, job->id) != job) {
        job->is_under_review = false;
        job_release(job);
        return;
    }
    seat->job = job;
    seat->arena = arena_new();
    seat->petition = (struct petition){job->ticket->principal, PERMISSION_JOB_START,
                                       .needs = job->ticket->needs};
    authority_decide(&job->broker->authority, &seat->petition, seat->arena, on_decided, seat);
}

/* The built-in roles decide at once, and so come back here from inside. */
static void seats_fill(struct review *review)
{
    if (review->is_seating)
        return;

    review->is_seating = true;
    for (struct seat *seat = review->seats; seat < review->seats + SEATS; seat++)
        while (seat->job == NULL && !TAILQ_EMPTY(&review->pending))
            seat_take(seat, TAILQ_FIRST(&review->pending));
    review->is_seating = false;
    lifecycle_dispatch(review->broker);
}

static void job_add(struct review *review, struct job *job)
{
    if (TAKE(job->is_under_review, true))
        return;
    job_retain(job);
    TAILQ_INSERT_TAIL(&review->pending, job, review_link);
}

void review_job(struct job *job)
{
    job_add(job->broker->review, job);
    seats_fill(job->broker->review);
}

void review_all(struct review *review)
{
    struct job *job;

    /* Jobs leave the registry only when a write is reported, so not during these walks. */
    TAILQ_FOREACH (job, &review->broker->registry.all, registry_link)
        job_add(review, job);
    TAILQ_CONCAT(&review->pending, &review->undecided, review_link);
    seats_fill(review);
    recheck_all(review->broker);
    TAILQ_FOREACH (job, &review->broker->registry.all, registry_link)
        if (job->is_under_review)
            lifecycle_reconsider(job);
}

void review_tokens(struct review *review)
{
    struct broker *broker = review->broker;
    const struct keyring *keyring = broker->authority.keyring;
    int64_t next_expiry_ms = keyring_next_expiry_ms(keyring);
    struct error error;
    struct job *job;

    broker->authority.generation++;
    error_set(&error, ERROR_AUTH_INVALID_TOKEN, "token");
    TAILQ_FOREACH (job, &broker->registry.all, registry_link)
        if (!keyring_vouches_for(keyring, job->ticket->principal->token_id))
            job_refuse(job, &(struct decision){.rule = "identity", .user_role = ""}, &error);
    recheck_tokens(broker);
    pool_dismiss_unvouched(broker->pool);

    if (next_expiry_ms != 0)
        timer_start(review->expiry, MAX(next_expiry_ms - clock_calendar_ms(), 1));
}

static void on_pause_over(int fd, short what, void *context)
{
    struct review *review = context;

    TAILQ_CONCAT(&review->pending, &review->undecided, review_link);
    seats_fill(review);
}

static void on_expiry(int fd, short what, void *context)
{
    review_tokens(context);
}

struct review *review_new(struct broker *broker)
{
    struct review *review = memory_new(sizeof(*review));

    review->broker = broker;
    review->pause = timer_new(broker->loop, on_pause_over, review);
    review->expiry = timer_new(broker->loop, on_expiry, review);
    TAILQ_INIT(&review->pending);
    TAILQ_INIT(&review->undecided);
    for (size_t i = 0; i < SEATS; i++)
        review->seats[i].review = review;
    return review;
}

void review_free(struct review *review)
{
    struct job *next;

    if (review == NULL)
        return;
    TAILQ_CONCAT(&review->pending, &review->undecided, review_link);
    for (struct job *job = TAILQ_FIRST(&review->pending); job != NULL; job = next) {
        next = TAILQ_NEXT(job, review_link);
        job_release(job);
    }
    for (size_t i = 0; i < SEATS; i++) {
        job_release(review->seats[i].job);
        arena_free(review->seats[i].arena);
    }
    loop_forget(&review->pause);
    loop_forget(&review->expiry);
    free(review);
}
