#include "broker/call.h"

#include <assert.h>

#include "authz/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "broker/audit.h"
#include "broker/cluster/cluster.h"
#include "broker/held/placement.h"
#include "broker/jobs/accounts.h"
#include "broker/jobs/attachment.h"
#include "broker/jobs/calls.h"
#include "broker/jobs/job.h"
#include "broker/methods.h"
#include "broker/pool/pool.h"
#include "broker/watch/meter.h"
#include "proto/wire.h"

static void call_unpark(struct call *call)
{
    if (call->parked_in != NULL)
        TAILQ_REMOVE(call->parked_in, call, parked_link);
    call->parked_in = NULL;
}

void call_free(struct call *call)
{
    call_unpark(call);
    TAILQ_REMOVE(&call->broker->calls, call, link);
    loop_forget(&call->timer);
    job_release(call->job);
    arena_free(call->arena);
}

static void call_end(struct call *call, const void *response, const struct error *error)
{
    call_unpark(call);
    if (call->origin.slot != NULL)
        *call->origin.slot = NULL;
    call->origin.answer(call->origin.context, response, error);
    call_free(call);
}

void call_answer(struct call *call, const void *response)
{
    assert(((const ProtobufCMessage *)response)->descriptor == call_type_of(call->id)->response);
    call_end(call, response, NULL);
}

void call_refuse(struct call *call, const struct error *error)
{
    if (call->refuse_softly != NULL) {
        call->refuse_softly(call, error);
        return;
    }
    if (call->origin.slot != NULL || call->is_abandoned)
        attachment_drop(call);
    call_end(call, NULL, error);
}

/* Nobody hears the answer, but the listener needs one to free its part. */
static void call_discard(struct call *call)
{
    call_fail(call, ERROR_BROKER_UNREACHABLE, "this connection", "it has closed");
}

PbAuditRecord *call_audit_record(const struct call *call, const struct error *refusal)
{
    const struct method *method = method_of(call->id);
    PbAuditRecord *record =
        audit_describe(call->broker, call->principal, &call->decision, refusal, call->arena);

    record->method = (char *)call_type_of(call->id)->name;
    if (call->request != NULL && method->describe != NULL)
        method->describe(call->request, record, call->arena);
    return record;
}

void call_deny(struct call *call, const char *rule, const struct error *error)
{
    call->decision.rule = rule;
    meter_count_denial(call->broker->meter, error);
    audit_note(call->broker->audit, call_audit_record(call, error));
    call_refuse(call, error);
}

int call_size_check(size_t size, size_t size_max, struct error *error)
{
    char limit[UNITS_TEXT_SIZE];

    if (size <= size_max)
        return 0;
    return error_set(error, ERROR_TOO_LARGE, "message", units_format_size(size_max, limit),
                     "Send large input in chunks through Write, or raise bounds.message");
}

/* A worker of another protocol is told so, and not that one of its fields is unknown. */
static enum wire_mode wire_mode_for(const struct call *call, Bytes body)
{
    const PbRegisterRequest *request =
        call->id == CALL_REGISTER ? message_unpack(call->arena, PB_REGISTER_REQUEST, body) : NULL;

    return request != NULL && request->protocol_version != WORKER_PROTOCOL_VERSION ? WIRE_REPLY
                                                                                   : WIRE_REQUEST;
}

size_t call_body_bytes_max(const struct broker *broker, enum call_id id)
{
    /* A result lists the files that its job fetched. */
    return broker->authority.policy->bounds.message_bytes +
           (id == CALL_FINISH ? 2 * MANIFEST_BYTES_MAX : 0);
}

static int request_decode(struct call *call, Bytes body, struct error *error)
{
    const struct origin *origin = &call->origin;
    const MessageType *type = call_type_of(call->id)->request;

    int status =
        call_size_check(body.len,
                        origin->body_bytes_max != 0 ? origin->body_bytes_max
                                                    : call_body_bytes_max(call->broker, call->id),
                        error);
    if (status == 0 && origin->decode != NULL)
        status = origin->decode(origin->context, body, type, call->arena, &call->request, error);
    else if (status == 0)
        status =
            wire_decode(call->arena, type, body, wire_mode_for(call, body), &call->request, error);
    if (status < 0)
        return status;

    PbOnBehalfOf *const *person = message_member(call->request, "on_behalf_of");
    if (person == NULL || *person == NULL)
        return 0;
    if (delegation_validate(*person, error) < 0)
        return -EINVAL;
    call->principal->on_behalf_of = *person;
    return 0;
}

static struct quota_usage usage_measure(void *context)
{
    const struct call *call = context;

    const char *owner = owner_of(call->principal, call->arena);
    const PbOwnerUsage *elsewhere = cluster_usage_elsewhere(call->broker->cluster, owner);
    struct quota_usage usage = accounts_usage(call->broker->accounts, owner, clock_steady_ms());

    if (elsewhere != NULL) {
        usage.queued += elsewhere->queued;
        usage.sandboxes += elsewhere->sandboxes;
        usage.started_this_minute += elsewhere->started_this_minute;
    }

    usage.adds_sandbox = placement_adds_sandbox(call);
    return usage;
}

/* An invalid request still goes to the gate, with only the part of its authorization request that
 * does not depend on it. A caller who has no right to the call then hears that, whatever it
 * sent. */
static void authz_request_make(struct call *call)
{
    const struct method *method = call->stage;
    struct authz_request *authz_request = &call->authz_request;
    struct error error;

    *authz_request = (struct authz_request){call->principal, method->permission, method->route};
    if (method->prepare != NULL && method->prepare(call, &error) < 0) {
        call->mistake = arena_copy(call->arena, &error, sizeof(error));
        authz_request->query.count = 0;
        if (authz_request->permission == PERMISSION_JOB_START)
            authz_request->permission = PERMISSION_SANDBOX;
    }
    authz_request->measure = method->is_preliminary ? NULL : usage_measure;
    authz_request->context = call;
}

static void on_decided(void *context, const struct decision *decision, const struct error *refusal)
{
    struct call *call = context;
    const struct method *method = call->stage;

    call->decision = *decision;
    call->generation = call->broker->authority.generation;
    if (refusal != NULL && error_is(refusal, ERROR_QUOTA_EXCEEDED)) {
        admission_turn_away(call, refusal);
    } else if (refusal != NULL) {
        call_deny(call, decision->rule, refusal);
    } else if (call->mistake != NULL) {
        call_refuse(call, call->mistake);
    } else {
        if (method->auditing == AUDITING_HERE && !method->is_preliminary)
            audit_note(call->broker->audit, call_audit_record(call, NULL));
        method->handle(call);
    }
}

static void on_decided_again(void *context, const struct decision *decision,
                             const struct error *refusal)
{
    struct call *call = context;

    call->decision = *decision;
    call->generation = call->broker->authority.generation;
    /* With no key, to try again would be to run it again. */
    if (refusal != NULL && refusal->retryable && call->work != NULL && call->job != NULL &&
        !call->job->metadata->has_key)
        call_fail(call, ERROR_ANSWER_WITHHELD, call->job->id);
    else if (refusal != NULL)
        call_deny(call, decision->rule, refusal);
    else if (call->job != NULL && !call_may_see(call, call->job))
        call_fail(call, ERROR_JOB_NOT_FOUND, call->job->id);
    else
        call->resume(call);
}

/* A right that went while the call was parked does not get it one more answer. */
static void call_resume(struct call *call)
{
    call_unpark(call);
    if (call->stage == NULL || call->generation == call->broker->authority.generation) {
        call->resume(call);
        return;
    }
    /* The job that it started is reauthorized separately. This call needs only to read it. */
    if (call->authz_request.permission == PERMISSION_JOB_START)
        call->authz_request.permission = PERMISSION_SANDBOX;
    authority_decide(&call->broker->authority, &call->authz_request, call->arena, on_decided_again,
                     call);
}

bool call_may_see(const struct call *call, const struct job *job)
{
    return call->authz_request.permission == PERMISSION_WORKER ||
           text_equal(job->owner, owner_of(call->principal, call->arena)) ||
           (call->decision.grant != NULL && grant_covers_any_job(call->decision.grant));
}

void call_continue(struct call *call, const struct method *stage)
{
    call->stage = arena_copy(call->arena, stage, sizeof(*stage));
    authz_request_make(call);
    authority_decide(&call->broker->authority, &call->authz_request, call->arena, on_decided, call);
}

void call_begin(struct broker *broker, const struct origin *origin,
                const struct credentials *credentials, const char *method, Bytes body)
{
    struct arena *arena = arena_new();
    struct call *call = arena_take(arena, sizeof(*call));
    struct error error;

    call->broker = broker;
    call->arena = arena;
    call->origin = *origin;
    TAILQ_INSERT_TAIL(&broker->calls, call, link);
    if (origin->slot != NULL)
        *origin->slot = call;
    if (origin->context_size != 0)
        call->origin.context = arena_copy(arena, origin->context, origin->context_size);

    if (call_id_find(method, &call->id, &error) < 0) {
        call_refuse(call, &error);
        return;
    }
    /* Identity comes before the body, so that a stranger's bytes are never unpacked. */
    if (identity_establish(broker->authority.keyring, broker->owner_name, credentials, arena,
                           &call->principal, &error) < 0) {
        call_deny(call, "identity", &error);
    } else if (request_decode(call, body, &error) < 0) {
        call_refuse(call, &error);
    } else if (!routing_takes_call(call)) {
        call_continue(call, method_of(call->id));
    }
}

uint32_t call_patience_ms(const struct call *call)
{
    bool is_patient =
        !call->origin.is_forwarded && (call->job->metadata->has_key || call->origin.slot != NULL);

    return is_patient ? CALL_WAIT_FOR_EVER : CALL_WAIT_MAX_MS;
}

static void on_timeout(int fd, short what, void *context)
{
    struct call *call = context;

    call->has_timed_out = true;
    if (call->parked_in != NULL)
        call_resume(call);
}

void call_park(struct call *call, struct calls *list, void (*resume)(struct call *call),
               uint32_t wait_ms)
{
    assert(!call->has_timed_out);
    if (call->is_abandoned) {
        call_discard(call);
        return;
    }
    if (call->timer == NULL && wait_ms != CALL_WAIT_FOR_EVER) {
        call->timer = timer_new(call->broker->loop, on_timeout, call);
        timer_start(call->timer, wait_ms);
    }
    call->resume = resume;
    call->parked_in = list;
    TAILQ_INSERT_TAIL(list, call, parked_link);
}

void call_reset_wait(struct call *call)
{
    loop_forget(&call->timer);
    call->has_timed_out = false;
}

void calls_wake(struct calls *list)
{
    struct call *call;
    size_t count = 0;

    /* Counted first, since a call that parks again joins the end of the list. */
    TAILQ_FOREACH (call, list, parked_link)
        count++;
    while (count-- > 0 && (call = TAILQ_FIRST(list)) != NULL)
        call_resume(call);
}

void call_flow(struct call *call)
{
    if (call != NULL && call->parked_in == &call->broker->congested)
        call_resume(call);
}

static void answer_ignore(void *context, const void *response, const struct error *error)
{
}

void call_abandon(struct call **slot)
{
    struct call *call = TAKE_POINTER(*slot);

    if (call == NULL)
        return;
    call->origin = (struct origin){.connection = call->origin.connection, .answer = answer_ignore};
    call->is_abandoned = true;
    if (call->parked_in != NULL)
        call_discard(call);
    else
        attachment_drop(call);
}

void calls_hang_up(struct broker *broker, uint64_t connection, bool is_local)
{
    struct call *call;
    struct call *next;

    /* All are marked first, so that none inherits a job from another. */
    TAILQ_FOREACH (call, &broker->calls, link)
        call->is_abandoned |= call->origin.connection == connection;
    for (call = TAILQ_FIRST(&broker->calls); call != NULL; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call->origin.connection == connection && call->parked_in != NULL)
            call_discard(call);
    }
    pool_hang_up(broker->pool, connection, is_local);
    attachments_cut(broker, connection);
}

void calls_drop_all(struct broker *broker)
{
    struct call *next;

    for (struct call *call = TAILQ_FIRST(&broker->calls); call != NULL; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call->origin.slot != NULL)
            *call->origin.slot = NULL;
        call_free(call);
    }
}
