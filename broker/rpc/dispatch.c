#include "broker/rpc/dispatch.h"

#include "authz/policy/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "broker/core/audit.h"
#include "broker/rpc/call_job.h"
#include "broker/scheduler/leases.h"

static const char *size_cure(const char *method)
{
    if (text_ends_with(method, "/Upload") || text_ends_with(method, "/WriteFile"))
        return "Send it as one of a job's files, as write_file() and 'sandgate cp' do, or raise "
               "bounds.message";
    if (text_ends_with(method, "/Run") || text_ends_with(method, "/Submit") ||
        text_ends_with(method, "/Stream"))
        return "Move data from the code to files or stdin, which can follow in chunks through "
               "Write, or raise bounds.message";
    return text_is_empty(method) ? "Send less" : "Send less in one call, or raise bounds.message";
}

int call_size_check(const char *method, size_t size, size_t size_max, struct error *error)
{
    char limit[UNITS_TEXT_SIZE];

    if (size <= size_max)
        return 0;
    return error_set(error, ERROR_TOO_LARGE, "message", units_format_size(size_max, limit),
                     size_cure(method));
}

size_t call_body_bytes_max(const struct broker *broker, enum call_id id)
{
    return core_bounds(&broker->core)->message_bytes + broker->methods[id].extra_body_bytes;
}

static int body_decode(struct call *call, Bytes body, struct error *error)
{
    const struct origin *origin = &call->origin;
    const MessageType *type = call_type_of(call->id)->request;
    size_t size_max = origin->body_bytes_max != 0 ? origin->body_bytes_max
                                                  : call_body_bytes_max(call->broker, call->id);

    if (call_size_check(origin->body_bytes_max == 0 ? call_type_of(call->id)->name : "", body.len,
                        size_max, error) < 0)
        return -EINVAL;
    if (origin->decode != NULL)
        return origin->decode(origin->context, body, type, call->arena, &call->request, error);

    enum wire_mode mode = call->method->choose_wire_mode != NULL
                              ? call->method->choose_wire_mode(body, call->arena)
                              : WIRE_REQUEST;
    return wire_decode(call->arena, type, body, mode, &call->request, error);
}

static int delegation_apply(struct call *call, struct error *error)
{
    PbOnBehalfOf *const *person = call_field_at(call, call->method->fields.on_behalf_of);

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
    const struct scheduler *scheduler = &call->broker->scheduler;
    const char *owner = call_owner(call);
    const PbOwnerUsage *elsewhere = peers_usage(&scheduler->pool.peers, owner);
    struct quota_usage usage =
        accounts_usage(scheduler->registry.accounts, owner, clock_steady_ms());

    if (elsewhere != NULL) {
        usage.queued += elsewhere->queued;
        usage.sandboxes += elsewhere->sandboxes;
        usage.started_this_minute += elsewhere->started_this_minute;
    }
    usage.adds_sandbox =
        call->new_job != NULL && !text_is_empty(call->new_job->sandbox) &&
        sandbox_find(&call->broker->sandboxes, owner, call->new_job->sandbox) == NULL;
    return usage;
}

/* An invalid request still goes to the gate, with only those needs that do not depend on the
 * request. A caller who has no right to the call is then told that, whatever it sent. */
static void authz_request_make(struct call *call)
{
    const struct stage *stage = call->stage;
    struct authz_request *authz_request = &call->authz_request;
    struct error error;

    *authz_request = (struct authz_request){call->principal, stage->permission, stage->route};
    if (stage->prepare != NULL && stage->prepare(call, &error) < 0) {
        call->validation_error = arena_copy(call->arena, &error, sizeof(error));
        authz_request->query.count = 0;
        if (authz_request->permission == PERMISSION_JOB_START)
            authz_request->permission = PERMISSION_SANDBOX;
    }
    authz_request->measure = stage->is_preliminary ? NULL : usage_measure;
    authz_request->context = call;
}

/* A read that was allowed only because the provider failed is recorded each time. */
static void allowance_audit(const struct call *call)
{
    enum auditing auditing = call->stage->auditing;

    if (auditing == AUDITING_AS_READ && !call->decision.has_failed_open)
        audit_note_read(call->core->audit, call_audit_record(call, NULL));
    else if (auditing == AUDITING_AS_READ || auditing == AUDITING_HERE)
        audit_note(call->core->audit, call_audit_record(call, NULL));
}

static void on_decided(void *context, const struct decision *decision, const struct error *refusal)
{
    struct call *call = context;
    const struct stage *stage = call->stage;

    call->decision = *decision;
    call->generation = call->core->authority.generation;
    if (refusal != NULL && error_is(refusal, ERROR_QUOTA_EXCEEDED) &&
        call->method->refuse_over_quota != NULL) {
        call->method->refuse_over_quota(call, refusal);
    } else if (refusal != NULL) {
        call_deny(call, decision->rule, refusal);
    } else if (call->validation_error != NULL) {
        call_refuse(call, call->validation_error);
    } else {
        if (!stage->is_preliminary)
            allowance_audit(call);
        stage->handle(call);
    }
}

void call_continue(struct call *call, const struct stage *stage)
{
    call->stage = arena_copy(call->arena, stage, sizeof(*stage));
    authz_request_make(call);
    authority_decide(&call->core->authority, &call->authz_request, call->arena, on_decided, call);
}

void call_begin(struct broker *broker, const struct origin *origin,
                const struct credentials *credentials, const char *method, Bytes body)
{
    struct arena *arena = arena_new();
    struct call *call = arena_take(arena, sizeof(*call));
    struct error error;

    *call = (struct call){.broker = broker, &broker->core, arena, *origin};
    TAILQ_INSERT_TAIL(&broker->calls, call, link);
    if (origin->slot != NULL)
        *origin->slot = call;
    if (origin->context_size != 0)
        call->origin.context = arena_copy(arena, origin->context, origin->context_size);

    if (call_id_find(method, &call->id, &error) < 0) {
        call_refuse(call, &error);
        return;
    }
    call->method = &broker->methods[call->id];
    /* The caller is identified first, so that an unknown caller's bytes are never unpacked. */
    if (identity_establish(broker->core.authority.tokens, broker->core.owner_name, credentials,
                           arena, &call->principal, &error) < 0)
        call_deny(call, "identity", &error);
    else if (body_decode(call, body, &error) < 0 || delegation_apply(call, &error) < 0)
        call_refuse(call, &error);
    else
        broker->router.route(call);
}

void call_flow(struct call *call)
{
    if (call != NULL && call->waiter.queue == &call->broker->congested)
        waiter_wake(&call->waiter);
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
    if (call->waiter.queue != NULL)
        call_discard(call);
    else
        call_detach(call);
}

void calls_hang_up(struct broker *broker, uint64_t connection, bool is_local)
{
    struct call *call;
    struct call *next;
    struct job *job;

    /* All the calls are marked first, so that none takes over another's attached job. */
    TAILQ_FOREACH (call, &broker->calls, link)
        call->is_abandoned |= call->origin.connection == connection;
    for (call = TAILQ_FIRST(&broker->calls); call != NULL; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call->origin.connection == connection && call->waiter.queue != NULL)
            call_discard(call);
    }
    leases_hang_up(&broker->scheduler, connection, is_local);
    TAILQ_FOREACH (job, &broker->scheduler.registry.all, registry_link)
        if (job->attachment == connection)
            job_reattach(broker, job);
    broker->router.hang_up(broker->router.context, connection);
}

void calls_drop_all(struct broker *broker)
{
    struct call *next;

    for (struct call *call = TAILQ_FIRST(&broker->calls); call != NULL; call = next) {
        next = TAILQ_NEXT(call, link);
        call_free(call);
    }
}
