/* Gets a call to the broker that owns its job or sandbox, even while the owner is changing. A call
 * passes this broker's gate before anything is written or forwarded, and then the owner's gate. */
#include "authz/isolation.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/cluster/private.h"
#include "broker/job/request.h"
#include "broker/rpc/call_job.h"
#include "broker/rpc/dispatch.h"
#include "proto/model/result.h"

#define PAUSE_MS 100

/* A call looks for its owner broker for this long. Stock NNG clients wait a little longer. */
#define SEARCH_MS CALL_WAIT_MAX_MS

struct route {
    int64_t until_ms;
    void (*again)(struct call *call);
    void *request;      /* The request as it was sent, before its stage prepared it. */
    const char *job_id; /* The job that the call started at the other broker. */
};

struct location {
    const char *name;
    const char *fork_name; /* NULL unless the call creates a second sandbox. */
    const char *candidate; /* The broker that should own the sandbox if it is new. */
    const char *owner_broker;
    bool exists;
    bool is_fork_taken;
};

struct lookup {
    const char *name;
    Bytes record;
};

static struct route *route_of(struct call *call)
{
    struct route fresh = {.until_ms = clock_steady_ms() + SEARCH_MS};

    if (call->route == NULL)
        call->route = arena_copy(call->arena, &fresh, sizeof(fresh));
    return call->route;
}

static void on_pause_over(struct call *call)
{
    call_reset_wait(call);
    job_release(TAKE_POINTER(call->job));
    route_of(call)->again(call);
}

static void route_retry(struct call *call)
{
    if (clock_steady_ms() >= route_of(call)->until_ms) {
        call_fail(call, ERROR_KEEPER_AWAY, "broker");
        return;
    }
    call_reset_wait(call);
    call_park(call, &cluster_of(call)->pausing, on_pause_over, PAUSE_MS);
}

static bool call_is_repeatable(const struct call *call)
{
    return call->method->fields.idempotency_key == 0 ||
           !text_is_empty(CALL_TEXT(call, idempotency_key));
}

static void started_job_find(struct call *call)
{
    call_find_job(call, route_of(call)->job_id, call_follow_job);
}

static void started_job_follow(struct call *call, const char *job_id)
{
    route_of(call)->job_id = arena_string(call->arena, job_id);
    call->new_job =
        call->method->operation == OPERATION_NONE ? call->request : pb_job_new(call->arena);
    call_continue(call, &(struct stage){started_job_find, PERMISSION_JOB_READ,
                                        .auditing = AUDITING_WITH_JOB});
}

static void error_pass(struct call *call, const PbError *message)
{
    struct error error;

    error_from_message(&error, message);
    /* The other broker waits only so long at a time, but this call may wait for longer. */
    if (error_is(&error, ERROR_JOB_STILL_RUNNING) && call_is_repeatable(call) &&
        !call->is_abandoned) {
        route_of(call)->until_ms = clock_steady_ms() + SEARCH_MS;
        route_retry(call);
    } else {
        call_refuse(call, &error);
    }
}

static void on_forwarded(struct call *call, const PbForwardedCallAnswer *answer)
{
    void *response = NULL;
    struct error error;

    if (answer == NULL && !call_is_repeatable(call))
        call_fail(call, ERROR_KEEPER_AWAY, "broker");
    else if (answer == NULL || answer->outcome_case == PB_FORWARDED_CALL_ANSWER_OUTCOME_HAS_MOVED)
        route_retry(call);
    else if (answer->outcome_case == PB_FORWARDED_CALL_ANSWER_OUTCOME_JOB_ID)
        started_job_follow(call, answer->job_id);
    else if (answer->outcome_case == PB_FORWARDED_CALL_ANSWER_OUTCOME_ERROR)
        error_pass(call, answer->error);
    else if (wire_decode(call->arena, call_type_of(call->id)->response, answer->response,
                         WIRE_REPLY, &response, &error) < 0)
        call_refuse(call, &error);
    else
        call_answer(call, response);
}

/* An idempotency key lets the call be sent again if its answer is lost. A program gets none from
 * us, because a key would also change how long the program outlives its caller. */
static void key_supply(struct call *call)
{
    char **key = call_field_at(call, call->method->fields.idempotency_key);

    if (call_is_repeatable(call) || call->method->answers_job_id)
        return;
    *key = arena_take(call->arena, IDENTIFIER_SIZE);
    identifier_new('k', *key);
}

void routing_forward(struct call *call, const char *broker_id, void (*again)(struct call *call))
{
    route_of(call)->again = again;
    if (call_is_forwarded(call)) {
        forwarding_redirect(call);
    } else if (peers_find(cluster_of(call)->peers, broker_id) == NULL) {
        route_retry(call);
    } else {
        key_supply(call);
        forwarding_send_call(call, broker_id, on_forwarded);
    }
}

static bool call_forks(const struct call *call)
{
    return call->method->fields.new_sandbox != 0;
}

static const char *name_for(const struct call *call, const char *key)
{
    return sandbox_name(call_sandbox_owner(call), key, call->arena);
}

static bool sandbox_is_here(const struct call *call)
{
    return sandbox_find(&call->broker->sandboxes, call_sandbox_owner(call),
                        CALL_TEXT(call, sandbox)) != NULL;
}

static int location_find(struct database *database, struct call *call)
{
    struct location *location = call->state;
    const char *fork_owner_broker = NULL;
    bool fork_exists = false;

    int status = database_sandbox_locate(database, location->name, location->candidate, call->arena,
                                         &location->owner_broker, &location->exists);
    if (status < 0 || location->fork_name == NULL)
        return status;
    status = database_sandbox_locate(database, location->fork_name, location->owner_broker,
                                     call->arena, &fork_owner_broker, &fork_exists);
    location->is_fork_taken = status == 0 && !text_equal(fork_owner_broker, location->owner_broker);
    return status;
}

static void fork_refuse(struct call *call)
{
    call_fail(call, ERROR_SANDBOX_EXISTS, CALL_TEXT(call, new_sandbox));
}

static void sandbox_locate(struct call *call);

static void on_located(struct call *call)
{
    const struct location *location = call->state;

    if (location->is_fork_taken)
        call_continue(call, &(struct stage){fork_refuse, PERMISSION_SANDBOX});
    else if (text_equal(location->owner_broker, cluster_of(call)->id) &&
             (!location->exists || sandbox_is_here(call)))
        call_continue(call, &call->method->stage);
    else
        routing_forward(call, location->owner_broker, sandbox_locate);
}

static const char *candidate_choose(const struct call *call)
{
    const char *name = CALL_TEXT(call, profile);
    const char *image = CALL_TEXT(call, image);
    const struct policy *policy = call->core->authority.policy;
    const struct profile *profile =
        index_find(&policy->profiles, text_is_empty(name) ? PROFILE_DEFAULT : name);

    if (call_is_forwarded(call))
        return cluster_of(call)->id;
    if (profile == NULL)
        return balance_choose_broker(cluster_of(call), ENVIRONMENT_DEFAULT, "", false);
    return balance_choose_broker(cluster_of(call), profile->environment->name,
                                 text_is_empty(image) ? profile->given->image : image,
                                 policy_requires_gvisor(policy, profile, call->principal) ||
                                     text_equal(CALL_TEXT(call, isolation), ISOLATION_GVISOR));
}

static void sandbox_locate(struct call *call)
{
    CALL_SET_STATE(call, struct location, name_for(call, CALL_TEXT(call, sandbox)),
                   call_forks(call) ? name_for(call, CALL_TEXT(call, new_sandbox)) : NULL,
                   arena_string(call->arena, candidate_choose(call)));
    call_read_store(call, location_find, on_located);
}

static void on_authorized(struct call *call)
{
    call->request = route_of(call)->request;
    call->remote_settings = call->new_job = NULL;
    call->operation = OPERATION_NONE;
    sandbox_locate(call);
}

static int record_read(struct database *database, struct call *call)
{
    struct lookup *lookup = call->state;
    int status = database_sandbox_read(database, lookup->name, call->arena, &lookup->record);

    return status == -ENOENT ? 0 : status;
}

static void on_record_read(struct call *call)
{
    const struct lookup *lookup = call->state;
    const PbSandboxRecord *record = message_unpack(call->arena, PB_SANDBOX_RECORD, lookup->record);
    struct stage stage = call->method->stage;

    /* Preparing a request changes it, and the owner broker must get it as it was sent. */
    route_of(call)->request = call->request;
    call->request = message_copy(call->arena, call->request);
    call->remote_settings = record != NULL ? record->settings : NULL;
    stage.handle = on_authorized;
    stage.is_preliminary = true;
    call_continue(call, &stage);
}

static bool key_is_usable(const char *key)
{
    return !text_is_empty(key) && strlen(key) <= SANDBOX_KEY_BYTES_MAX;
}

/* A fork always asks the store, because its new key may be in use at another broker. */
static bool call_needs_locating(const struct call *call)
{
    if (!key_is_usable(CALL_TEXT(call, sandbox)))
        return false;
    return call_forks(call) ? key_is_usable(CALL_TEXT(call, new_sandbox)) : !sandbox_is_here(call);
}

void routing_route(struct call *call)
{
    if (!call_needs_locating(call)) {
        call_continue(call, &call->method->stage);
    } else if (call_is_forwarded(call)) {
        sandbox_locate(call);
    } else {
        /* The gate needs the sandbox's profile and limits, so its record is read first. */
        CALL_SET_STATE(call, struct lookup, name_for(call, CALL_TEXT(call, sandbox)));
        call_read_store(call, record_read, on_record_read);
    }
}
