/* Getting a call to the broker that keeps what it is about, while that may be changing. */
#include "authz/delegation.h"
#include "base/clock.h"
#include "base/text.h"
#include "broker/cluster/parts.h"
#include "broker/held/calls.h"
#include "broker/held/sandbox_record.h"
#include "broker/jobs/calls.h"
#include "broker/jobs/request.h"
#include "broker/methods.h"
#include "broker/store/engine.h"
#include "proto/wire.h"

#define PAUSE_MS 100

/* How long a call looks for its owner broker. Stock NNG clients wait a little longer than this. */
#define SEARCH_MS CALL_WAIT_MAX_MS

struct route {
    int64_t until_ms;
    void (*again)(struct call *call);
    void *request; /* As it was sent. */
};

struct locating {
    struct call *call;
    const char *name;
    const char *fork_name; /* NULL unless it is a Fork. */
    const char *candidate;
    const char *owner_broker;
    bool exists;
    bool is_fork_taken;
};

static struct route *route_of(struct call *call, void (*again)(struct call *call))
{
    if (call->route == NULL) {
        call->route = arena_take(call->arena, sizeof(*call->route));
        call->route->until_ms = clock_steady_ms() + SEARCH_MS;
    }
    call->route->again = again;
    return call->route;
}

static void on_pause_over(struct call *call)
{
    call_reset_wait(call);
    job_release(TAKE_POINTER(call->job));
    call->route->again(call);
}

static void route_retry(struct call *call)
{
    if (clock_steady_ms() >= call->route->until_ms) {
        call_fail(call, ERROR_KEEPER_AWAY, "broker");
        return;
    }
    call_reset_wait(call);
    call_park(call, &call->broker->cluster->pausing, on_pause_over, PAUSE_MS);
}

static bool call_is_repeatable(const struct call *call)
{
    char *const *key = message_member(call->request, "idempotency_key");

    return key == NULL || !text_is_empty(*key);
}

static void named_job_follow(struct call *call)
{
    admission_follow(call, call->route_job_id);
}

static void job_follow(struct call *call, const char *job_id)
{
    call->route_job_id = arena_string(call->arena, job_id);
    call->work = call->id != CALL_CONNECT ? call->request : pb_job_new(call->arena);
    call_continue(call, &(struct method){named_job_follow, PERMISSION_JOB_READ,
                                         .auditing = AUDITING_WITH_JOB});
}

static void error_pass(struct call *call, const PbError *message)
{
    struct error error;

    error_from_message(&error, message);
    /* The far end waits only so long at a time, but this call may wait for longer. */
    if (error_is(&error, ERROR_JOB_STILL_RUNNING) && call_is_repeatable(call) &&
        !call->is_abandoned) {
        call->route->until_ms = clock_steady_ms() + SEARCH_MS;
        route_retry(call);
    } else {
        call_refuse(call, &error);
    }
}

static void on_forwarded_done(struct call *call, const PbForwardedCallAnswer *answer, void *context)
{
    void *response = NULL;
    struct error error;

    if (answer == NULL && !call_is_repeatable(call))
        call_fail(call, ERROR_KEEPER_AWAY, "broker");
    else if (answer == NULL || answer->outcome_case == PB_FORWARDED_CALL_ANSWER_OUTCOME_HAS_MOVED)
        route_retry(call);
    else if (answer->outcome_case == PB_FORWARDED_CALL_ANSWER_OUTCOME_JOB_ID)
        job_follow(call, answer->job_id);
    else if (answer->outcome_case == PB_FORWARDED_CALL_ANSWER_OUTCOME_ERROR)
        error_pass(call, answer->error);
    else if (wire_decode(call->arena, call_type_of(call->id)->response, answer->response,
                         WIRE_REPLY, &response, &error) < 0)
        call_refuse(call, &error);
    else
        call_answer(call, response);
}

/* With a key, a call can be sent again when its answer is lost. A program's key would also change
 * how long it outlives its caller, so that is left to the caller. */
static void key_supply(struct call *call)
{
    char **key = message_member(call->request, "idempotency_key");

    if (key == NULL || !text_is_empty(*key) || call_starts_program(call))
        return;
    *key = arena_take(call->arena, IDENTIFIER_SIZE);
    identifier_new('k', *key);
}

void routing_pass_on(struct call *call, const char *owner_broker, void (*again)(struct call *call))
{
    route_of(call, again);
    if (call->origin.is_forwarded) {
        forwarded_call_turn_back(call);
    } else if (peer_find(call->broker->cluster, owner_broker) == NULL) {
        route_retry(call);
    } else {
        key_supply(call);
        forwarded_call_make(call, owner_broker, on_forwarded_done, NULL);
    }
}

bool routing_takes_control(struct call *call)
{
    bool only_watches = call->work != NULL || call->id == CALL_READ || call->id == CALL_WATCH ||
                        call->id == CALL_GET;

    if (only_watches || !job_is_elsewhere(call->job))
        return false;
    routing_pass_on(call, call->job->remote.owner_broker, call->stage->handle);
    return true;
}

static int locating_work(struct database *database, void *context)
{
    struct locating *locating = context;
    struct arena *arena = locating->call->arena;
    const char *fork_owner_broker = NULL;
    bool fork_exists = false;

    int status = database_sandbox_locate(database, locating->name, locating->candidate, arena,
                                         &locating->owner_broker, &locating->exists);
    if (status < 0 || locating->fork_name == NULL)
        return status;
    status = database_sandbox_locate(database, locating->fork_name, locating->owner_broker, arena,
                                     &fork_owner_broker, &fork_exists);
    locating->is_fork_taken = status == 0 && !text_equal(fork_owner_broker, locating->owner_broker);
    return status;
}

static bool sandbox_is_here(const struct call *call)
{
    return sandbox_record_find(call->broker, call_sandbox_owner(call),
                               *(char **)message_member(call->request, "sandbox")) != NULL;
}

static void fork_refuse(struct call *call)
{
    call_fail(call, ERROR_SANDBOX_EXISTS, ((const PbForkRequest *)call->request)->new_sandbox);
}

static void sandbox_locate(struct call *call);

static void on_located(void *context, int status)
{
    const struct locating *locating = context;
    struct call *call = locating->call;

    if (status < 0)
        call_fail(call, ERROR_STORE_UNAVAILABLE, "store");
    else if (locating->is_fork_taken)
        call_continue(call, &(struct method){fork_refuse, PERMISSION_SANDBOX});
    else if (text_equal(locating->owner_broker, call->broker->cluster->id) &&
             (!locating->exists || sandbox_is_here(call)))
        call_continue(call, method_of(call->id));
    else
        routing_pass_on(call, locating->owner_broker, sandbox_locate);
}

/* The broker that should keep the sandbox, if it is new. */
static const char *home_choose(const struct call *call)
{
    const struct cluster *cluster = call->broker->cluster;
    char *const *name = message_member(call->request, "profile");
    char *const *image = message_member(call->request, "image");
    const struct profile *profile =
        index_find(&call->broker->authority.policy->profiles,
                   name == NULL || text_is_empty(*name) ? PROFILE_DEFAULT : *name);

    if (profile == NULL)
        return balance_choose_home(cluster, ENVIRONMENT_DEFAULT, "");
    return balance_choose_home(cluster, profile->environment->name,
                               image == NULL || text_is_empty(*image) ? profile->given->image
                                                                      : *image);
}

static void sandbox_locate(struct call *call)
{
    struct locating *locating = arena_take(call->arena, sizeof(*locating));
    const char *owner = call_sandbox_owner(call);
    const char *home = home_choose(call);

    locating->call = call;
    locating->name =
        sandbox_record_name(owner, *(char **)message_member(call->request, "sandbox"), call->arena);
    locating->candidate =
        arena_string(call->arena, call->origin.is_forwarded ? call->broker->cluster->id : home);
    if (call->id == CALL_FORK)
        locating->fork_name = sandbox_record_name(
            owner, ((const PbForkRequest *)call->request)->new_sandbox, call->arena);
    store_submit(call->broker->store,
                 &(struct store_operation){locating_work, on_located, locating});
}

/* The gate needs a sandbox's profile and limits, so its record is read first. */
struct lookup {
    struct call *call;
    const char *name;
    Bytes record;
};

static int lookup_work(struct database *database, void *context)
{
    struct lookup *lookup = context;
    int status =
        database_sandbox_read(database, lookup->name, lookup->call->arena, &lookup->record);

    return status == -ENOENT ? 0 : status;
}

static void on_authorized(struct call *call)
{
    call->request = call->route->request;
    call->stored_settings = call->work = NULL;
    call->operation = NULL;
    sandbox_locate(call);
}

static void on_looked_up(void *context, int status)
{
    const struct lookup *lookup = context;
    struct call *call = lookup->call;
    const PbSandboxRecord *record = message_unpack(call->arena, PB_SANDBOX_RECORD, lookup->record);
    struct method stage = *method_of(call->id);

    if (status < 0) {
        call_fail(call, ERROR_STORE_UNAVAILABLE, "store");
        return;
    }
    /* Preparing a request changes it, and the owner broker must get it as it was sent. */
    route_of(call, sandbox_locate)->request = call->request;
    call->request = message_copy(call->arena, call->request);
    call->stored_settings = record != NULL ? record->settings : NULL;
    stage.handle = on_authorized;
    stage.is_preliminary = true;
    call_continue(call, &stage);
}

static void sandbox_look_up(struct call *call, const char *key)
{
    struct lookup *lookup = arena_take(call->arena, sizeof(*lookup));

    *lookup =
        (struct lookup){call, sandbox_record_name(call_sandbox_owner(call), key, call->arena)};
    store_submit(call->broker->store, &(struct store_operation){lookup_work, on_looked_up, lookup});
}

static bool key_is_usable(const char *key)
{
    return !text_is_empty(key) && strlen(key) <= SANDBOX_KEY_BYTES_MAX;
}

bool routing_takes_call(struct call *call)
{
    char *const *key = message_member(call->request, "sandbox");

    if (call->broker->cluster == NULL || key == NULL || !key_is_usable(*key))
        return false;
    if (call->id == CALL_FORK ? !key_is_usable(((const PbForkRequest *)call->request)->new_sandbox)
                              : sandbox_is_here(call))
        return false;
    if (call->origin.is_forwarded)
        sandbox_locate(call);
    else
        sandbox_look_up(call, *key);
    return true;
}
