#include "broker/jobs/tether.h"

#include "authz/delegation.h"
#include "base/text.h"
#include "broker/jobs/lifecycle.h"

void tether_renew(struct call *call)
{
    struct job *job = call->job;
    /* A repeated Run or Submit takes the job over; someone who merely reads it does not. */
    bool is_claim = job->tether == 0 || (call->id != CALL_READ && call->id != CALL_WATCH);

    if (!job->ticket->attached || call->is_abandoned || !is_claim ||
        !text_equal(job->owner, owner_of(call->principal, call->arena)))
        return;
    call->holds_tether = true;
    job->tether = call->origin.connection;
    loop_forget(&job->tether_timer);
}

void tether_drop(struct call *call)
{
    struct job *job = call->job;
    const struct call *other;

    if (!TAKE(call->holds_tether, false) || job->tether != call->origin.connection)
        return;
    /* A caller may repeat a call before it gives up on the first. */
    TAILQ_FOREACH (other, &job->watchers, parked_link)
        if (other->holds_tether && other->origin.connection == job->tether)
            return;
    tether_lose(job);
}

static void on_caller_gone(int fd, short what, void *context)
{
    lifecycle_stop(context, NULL);
}

void tether_lose(struct job *job)
{
    struct broker *broker = job->broker;

    if (!job->ticket->attached || job->phase >= PHASE_FINISHING || job->tether_timer != NULL)
        return;
    job->tether = 0;
    job->tether_timer = timer_new(broker->loop, on_caller_gone, job);
    timer_start(job->tether_timer,
                job->ticket->has_key ? (int64_t)broker->authority.policy->bounds.reconnect_ms : 0);
}

void tethers_cut(struct broker *broker, uint32_t connection)
{
    struct job *job;

    TAILQ_FOREACH (job, &broker->registry.all, registry_link)
        if (job->tether == connection)
            tether_lose(job);
}
