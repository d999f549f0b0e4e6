#include "broker/rpc/call_job.h"

#include "authz/policy/delegation.h"
#include "base/text.h"
#include "broker/scheduler/attachment.h"

static bool call_only_reads(const struct call *call)
{
    return call->method->stage.permission == PERMISSION_JOB_READ;
}

bool call_forward_to_owner(struct call *call)
{
    if (call->new_job != NULL || call_only_reads(call) || !job_is_remote(call->job))
        return false;
    call->broker->router.forward(call, call->job->owner_broker, call->stage->handle);
    return true;
}

void call_enter_job(struct call *call, const char *id, void (*next)(struct call *call))
{
    if (call->job == NULL || !call_may_see(call, call->job))
        call_fail(call, ERROR_JOB_NOT_FOUND, id);
    else if (!call_forward_to_owner(call))
        next(call);
}

void call_find_job(struct call *call, const char *id, void (*next)(struct call *call))
{
    struct job *job = registry_find(&call->broker->scheduler.registry, id);

    /* A job that is being admitted is looked up in the store, which answers after that write. */
    if (job == NULL || job->phase == PHASE_ADMITTING) {
        call->broker->router.find_job(call, id, next);
        return;
    }
    call->job = job_retain(job);
    call_enter_job(call, id, next);
}

void call_follow_job(struct call *call)
{
    if (!call_is_forwarded(call) || !call->method->answers_job_id) {
        call->method->follow(call);
        return;
    }
    call->origin.answer_job_id(call->origin.context, call->job->id);
    attachment_await(call->job);
    call_free(call);
}

uint32_t call_timeout_ms(const struct call *call)
{
    bool waits_for_broker =
        !call_is_forwarded(call) && (call->job->metadata->has_key || call->origin.slot != NULL);

    return waits_for_broker ? CALL_WAIT_FOR_EVER : CALL_WAIT_MAX_MS;
}

/* A caller can come back to a job with Read or Watch only if the job has an idempotency key. */
static bool call_may_attach(const struct call *call, const struct job *job)
{
    AUTO_ARENA struct arena *arena = arena_new();
    bool follows = call_only_reads(call) ? job->metadata->has_key : call->new_job != NULL;

    return call->job == job && job->metadata->attached && follows && !call->is_abandoned &&
           text_equal(job->owner, owner_of(call->principal, arena));
}

static void attachment_take(struct call *call)
{
    call->holds_attachment = true;
    attachment_set(call->job, call->origin.connection);
}

void call_attach(struct call *call)
{
    /* A repeated Run or Submit takes the job from another connection, but a reader does not. */
    if (call_may_attach(call, call->job) && (call->job->attachment == 0 || !call_only_reads(call)))
        attachment_take(call);
}

void job_reattach(struct broker *broker, struct job *job)
{
    const struct wait_queue *queues[] = {&job->watchers, &broker->congested};
    const struct waiter *waiter;

    for (size_t i = 0; i < COUNT_OF(queues) && attachment_is_live(job); i++) {
        TAILQ_FOREACH (waiter, queues[i], link) {
            if (call_may_attach(call_of_waiter(waiter), job)) {
                attachment_take(call_of_waiter(waiter));
                return;
            }
        }
    }
    attachment_lose(job);
}

void call_detach(struct call *call)
{
    call->is_abandoned = true;
    if (TAKE(call->holds_attachment, false) && call->job->attachment == call->origin.connection)
        job_reattach(call->broker, call->job);
}
