#include "broker/jobs/tether.h"

#include "authz/delegation.h"
#include "base/text.h"
#include "broker/jobs/lifecycle.h"

void tether_renew(const struct call *call)
{
    struct job *job = call->job;
    /* A repeated Run or Submit takes the job over; someone who merely reads it does not. */
    bool is_claim = job->tether == 0 || call->id != CALL_READ;

    if (!job->ticket->attached || call->is_abandoned || !is_claim ||
        !text_equal(job->owner, owner_of(call->principal, call->arena)))
        return;
    job->tether = call->origin.connection;
    loop_forget(&job->tether_timer);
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
