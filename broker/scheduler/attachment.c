#include "broker/scheduler/attachment.h"

#include "base/clock.h"
#include "broker/scheduler/lifecycle.h"

static void absence_note(struct job *job, bool is_away)
{
    if (TAKE(job->is_caller_away, is_away) != is_away && job->registry != NULL)
        lifecycle_reconsider(job);
}

static void on_caller_gone(int fd, short what, void *context)
{
    lifecycle_stop(context, NULL);
}

static void countdown_start(struct job *job, uint64_t wait_ms)
{
    if (job->attachment_timer == NULL)
        job->attachment_timer = timer_new(job->core->loop, on_caller_gone, job);
    timer_start(job->attachment_timer, (int64_t)wait_ms);
}

void attachment_set(struct job *job, uint64_t connection)
{
    job->attachment = connection;
    loop_forget(&job->attachment_timer);
    absence_note(job, false);
}

bool attachment_is_live(const struct job *job)
{
    return job->metadata->attached && job->phase < PHASE_FINISHING && job->attachment_timer == NULL;
}

void attachment_lose(struct job *job)
{
    if (!attachment_is_live(job))
        return;

    job->attachment = 0;
    if (!job_is_remote(job)) {
        countdown_start(job, job->metadata->has_key ? core_bounds(job->core)->reconnect_ms : 0);
        absence_note(job, true);
    } else if (!job->metadata->has_key) {
        core_notify(job->core, EVENT_JOB_ABANDONED, job->id);
    }
}

void attachment_await(struct job *job)
{
    if (job->metadata->attached && job->phase < PHASE_FINISHING && !job_is_remote(job) &&
        job->attachment == 0)
        countdown_start(job, core_bounds(job->core)->reconnect_ms);
}

void attachment_confirm(struct job *job)
{
    attachment_await(job);
    absence_note(job, false);
}

/* A recent job that cannot leave anything behind may start before its caller is confirmed. */
void attachment_inherit(struct job *job)
{
    bool is_old =
        clock_calendar_ms() - job->created_ms > (int64_t)core_bounds(job->core)->reconnect_ms;

    job->is_caller_away = job->metadata->attached && job->attachment == 0 &&
                          (is_old || job->metadata->approval != NULL || !job_takes_slot(job));
}
