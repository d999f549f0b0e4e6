#include "broker/jobs/attachment.h"

#include "authz/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/cluster/cluster.h"
#include "broker/jobs/lifecycle.h"

static bool call_only_reads(const struct call *call)
{
    return call->id == CALL_READ || call->id == CALL_WATCH;
}

/* Only a job with a key can be come back to. */
static bool call_may_hold(const struct call *call, const struct job *job)
{
    AUTO_ARENA struct arena *arena = arena_new();
    bool follows = call_only_reads(call) ? job->metadata->has_key : call->work != NULL;

    return call->job == job && job->metadata->attached && follows && !call->is_abandoned &&
           text_equal(job->owner, owner_of(call->principal, arena));
}

static void absence_note(struct job *job, bool is_away)
{
    if (TAKE(job->is_caller_away, is_away) != is_away && !job->remote.is_one)
        lifecycle_reconsider(job);
}

static void attachment_give(struct call *call)
{
    call->holds_attachment = true;
    call->job->attachment = call->origin.connection;
    loop_forget(&call->job->attachment_timer);
    absence_note(call->job, false);
}

void attachment_renew(struct call *call)
{
    /* A repeated Run or Submit takes the job over; someone who merely reads it does not. */
    if (call_may_hold(call, call->job) && (call->job->attachment == 0 || !call_only_reads(call)))
        attachment_give(call);
}

/* A caller may come back before we have noticed that it went. */
static struct call *heir_find(const struct job *job)
{
    const struct calls *lists[] = {&job->watchers, &job->broker->congested};
    struct call *call;

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        TAILQ_FOREACH (call, lists[i], parked_link)
            if (call_may_hold(call, job))
                return call;
    return NULL;
}

static void on_caller_gone(int fd, short what, void *context)
{
    lifecycle_stop(context, NULL);
}

void attachment_await(struct job *job)
{
    if (!job->metadata->attached || job->phase >= PHASE_FINISHING || job->remote.is_one ||
        job->attachment != 0)
        return;
    if (job->attachment_timer == NULL)
        job->attachment_timer = timer_new(job->broker->loop, on_caller_gone, job);
    timer_start(job->attachment_timer, (int64_t)job->broker->authority.policy->bounds.reconnect_ms);
}

void attachment_confirm(struct job *job)
{
    attachment_await(job);
    absence_note(job, false);
}

/* A young job that can leave nothing behind is spared the wait for word of its caller. */
void attachment_inherit(struct job *job)
{
    bool is_old = clock_calendar_ms() - job->created_ms >
                  (int64_t)job->broker->authority.policy->bounds.reconnect_ms;

    job->is_caller_away = job->metadata->attached && job->attachment == 0 &&
                          (is_old || job->metadata->approval != NULL || !job_takes_slot(job));
}

void attachment_lose(struct job *job)
{
    struct broker *broker = job->broker;

    if (!job->metadata->attached || job->phase >= PHASE_FINISHING || job->attachment_timer != NULL)
        return;

    struct call *heir = heir_find(job);
    if (heir != NULL) {
        attachment_give(heir);
        return;
    }
    job->attachment = 0;
    if (job->remote.is_one) {
        if (!job->metadata->has_key)
            remote_job_abandon(job);
        return;
    }
    job->attachment_timer = timer_new(broker->loop, on_caller_gone, job);
    timer_start(job->attachment_timer, job->metadata->has_key
                                           ? (int64_t)broker->authority.policy->bounds.reconnect_ms
                                           : 0);
    absence_note(job, true);
}

void attachment_drop(struct call *call)
{
    call->is_abandoned = true;
    if (TAKE(call->holds_attachment, false) && call->job->attachment == call->origin.connection)
        attachment_lose(call->job);
}

void attachments_cut(struct broker *broker, uint64_t connection)
{
    struct job *job;

    TAILQ_FOREACH (job, &broker->registry.all, registry_link)
        if (job->attachment == connection)
            attachment_lose(job);
    for (job = remote_job_first(broker->cluster); job != NULL; job = TAILQ_NEXT(job, registry_link))
        if (job->attachment == connection)
            attachment_lose(job);
}
