/* Workers coming, asking for orders, and staying. */
#include "base/log.h"
#include "base/text.h"
#include "broker/cluster/cluster.h"
#include "broker/held/sandbox_lifecycle.h"
#include "broker/held/sandbox_record.h"
#include "broker/jobs/lifecycle.h"
#include "broker/pool/calls.h"
#include "broker/pool/pool.h"
#include "proto/daemon_options.h"

struct worker *caller_as_worker(const struct call *call, const char *worker_id)
{
    struct worker *worker = pool_find(call->broker->pool, worker_id);

    bool is_caller = worker != NULL && worker->group != NULL &&
                     text_equal(worker->token_id, call->principal->token_id);

    return is_caller ? worker : NULL;
}

/* After a restart, the broker knows a worker only by its jobs, and so by their environment. */
static bool worker_id_is_taken(const struct call *call, const char *worker_id)
{
    const struct worker *known = pool_find(call->broker->pool, worker_id);
    const struct job *job;

    if (known == NULL)
        return false;
    if (known->group != NULL)
        return caller_as_worker(call, worker_id) == NULL;
    TAILQ_FOREACH (job, &known->jobs, place_link)
        if (job->metadata->snapshot != NULL &&
            !text_equal(job->metadata->snapshot->environment_name, pool_environment_of(call)))
            return true;
    return false;
}

static int registration_check(const struct call *call, struct error *error)
{
    const PbRegisterRequest *request = call->request;

    if (request->protocol_version != WORKER_PROTOCOL_VERSION)
        return error_set(error, ERROR_WORKER_VERSION, "protocol_version",
                         arena_format(call->arena, "%u", request->protocol_version),
                         arena_format(call->arena, "%u", WORKER_PROTOCOL_VERSION));
    if (text_is_empty(request->worker_id) || strlen(request->worker_id) >= IDENTIFIER_SIZE ||
        worker_id_is_taken(call, request->worker_id))
        return error_set(error, ERROR_INVALID_VALUE, "worker_id", "is empty, too long or taken",
                         "Use up to 31 random characters");
    if (request->shelf != NULL && (text_is_empty(request->shelf->shelf_id) ||
                                   text_equal(request->shelf->shelf_id, SANDBOX_STORE_EMBEDDED)))
        return error_set(error, ERROR_INVALID_VALUE, "shelf.shelf_id", "is empty or reserved",
                         "Use up to 31 random characters");
    if (request->slots > SLOTS_MAX)
        return error_set(error, ERROR_INVALID_VALUE, "slots", "is more than 1024",
                         "Start several workers");
    if (request->n_images > IMAGES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "images", "1024", "Remove some from the host");
    for (size_t i = 0; i < request->n_images; i++)
        if (image_reference_check("images", request->images[i], error) < 0)
            return -EINVAL;
    return 0;
}

static bool job_is_among(const struct job *job, PbHold *const *holds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (holds[i]->attempt == job->attempt && text_equal(holds[i]->job_id, job->id))
            return true;
    return false;
}

/* Orders may have been lost on the way, so each of the worker's jobs is looked at again. */
static void leases_settle(struct worker *worker, const PbRegisterRequest *request)
{
    struct job *next;

    for (struct job *job = TAILQ_FIRST(&worker->jobs); job != NULL; job = next) {
        next = TAILQ_NEXT(job, place_link);
        if (job->phase != PHASE_RUNNING)
            continue;
        if (job_is_among(job, request->dropped, request->n_dropped))
            lifecycle_interrupt(job, INTERRUPTION_LOST, "its worker was told to drop it");
        else if (!job_is_among(job, request->holds, request->n_holds))
            lifecycle_interrupt(job, INTERRUPTION_NEVER_STARTED, "it never reached its worker");
        else if (job->metadata->cancelled)
            pool_order_cancel(job);
    }
}

static void registration_conclude(struct call *call)
{
    const PbRegisterRequest *request = call->request;
    struct broker *broker = call->broker;
    PbRegisterResponse *response = pb_register_response_new(call->arena);

    if (call->is_abandoned) {
        call_fail(call, ERROR_WORKER_UNKNOWN, request->worker_id);
        return;
    }

    struct worker *worker = pool_register(broker->pool, call);
    if (worker == NULL) {
        call_fail(call, ERROR_OVERLOADED, "workers");
        return;
    }
    /* A Lease from the last epoch is sent away: the worker no longer listens to it. */
    calls_wake(&worker->pollers);
    leases_settle(worker, request);
    if (request->shelf != NULL)
        sandbox_lifecycle_worker_arrived(broker, worker, request->shelf);

    log_event("worker.registered", "worker_id", worker->id, "name", worker->name, "environment",
              worker->group->environment);
    cluster_announce(broker->cluster);
    response->protocol_version = WORKER_PROTOCOL_VERSION;
    response->lease_ms = (uint32_t)broker->authority.policy->bounds.lease_ms;
    for (size_t i = 0; i < request->n_holds; i++)
        if (hold_find(broker, request->holds[i]) == NULL)
            ARENA_APPEND(call->arena, response->stale, response->n_stale, request->holds[i]);
    call_answer(call, response);
    lifecycle_dispatch(broker);
}

void register_handle(struct call *call)
{
    struct error error;

    if (registration_check(call, &error) < 0)
        call_refuse(call, &error);
    else if (!cluster_is_sound(call->broker->cluster))
        call_fail(call, ERROR_STORE_UNAVAILABLE, "store");
    else if (call->broker->cluster != NULL)
        ownership_take_worker(call, registration_conclude);
    else
        registration_conclude(call);
}

/* Runs again each time that the worker's pollers are woken. */
void lease_handle(struct call *call)
{
    const PbLeaseRequest *request = call->request;
    struct worker *worker = caller_as_worker(call, request->worker_id);

    if (worker == NULL || worker->epoch != request->epoch ||
        worker->connection != call->origin.connection)
        call_fail(call, ERROR_WORKER_UNKNOWN, request->worker_id);
    else if (worker->outbox_count > 0 || call->has_timed_out)
        call_answer(call, worker_collect(worker, call->arena));
    else
        call_park(call, &worker->pollers, lease_handle, WORKER_POLL_MS);
}

void heartbeat_handle(struct call *call)
{
    const PbHeartbeatRequest *request = call->request;
    const char *worker_id = request->worker_id;
    struct broker *broker = call->broker;
    struct worker *worker = caller_as_worker(call, worker_id);

    if (worker == NULL || worker->connection != call->origin.connection) {
        call_fail(call, ERROR_WORKER_UNKNOWN, worker_id);
        return;
    }
    if (!cluster_is_sound(call->broker->cluster)) {
        call_fail(call, ERROR_STORE_UNAVAILABLE, "store");
        return;
    }
    pool_renew(worker);
    worker_set_warnings(worker, &(struct string_list){request->warnings, request->n_warnings});
    for (size_t i = 0; i < request->n_yielded; i++) {
        struct job *job = hold_find(broker, request->yielded[i]);

        if (job != NULL && job->worker == worker)
            pool_yield(job);
    }
    call_answer(call, pb_heartbeat_response_new(call->arena));
    lifecycle_dispatch(broker);
}
