/* Handles the calls by which a worker registers, asks for orders and renews its lease. */
#include "base/log.h"
#include "base/text.h"
#include "broker/api/workers/handlers.h"
#include "broker/held/moves.h"
#include "broker/held/placement.h"
#include "broker/held/takeover.h"
#include "broker/pool/pool.h"
#include "broker/scheduler/leases.h"
#include "broker/scheduler/lifecycle.h"
#include "proto/options/daemon_options.h"
#include <sys/param.h>

struct worker *caller_as_worker(const struct call *call, const char *worker_id)
{
    struct worker *worker = pool_find(&call->broker->scheduler.pool, worker_id);

    bool is_caller = worker != NULL && worker->group != NULL &&
                     text_equal(worker->token_id, call->principal->token_id);

    return is_caller ? worker : NULL;
}

struct worker *caller_as_connected_worker(const struct call *call, const char *worker_id)
{
    struct worker *worker = caller_as_worker(call, worker_id);

    return worker != NULL && worker->connection == call->origin.connection ? worker : NULL;
}

/* A worker's environment comes from its token, never from what it says. A worker with no token runs
 * as the broker's own user, and gets the default environment. */
static struct worker_identity identity_of(const struct call *call)
{
    const PbShelf *report = ((const PbRegisterRequest *)call->request)->shelf;
    const char *embedded = embedded_environment_of(call->broker->embedded, call->origin.local_pid);
    const char *environment = embedded != NULL ? embedded : call->principal->environment;
    struct worker_identity identity = {
        .environment = text_is_empty(environment) ? ENVIRONMENT_DEFAULT : environment,
        .token_id = call->principal->token_id,
        .connection = call->origin.connection,
        .is_embedded = embedded != NULL,
    };

    if (report != NULL) {
        identity.sandbox_store_id =
            identity.is_embedded ? call->core->coordinator.embedded_store_id : report->shelf_id;
        identity.vacant_sandbox_stores =
            takeover_list_vacant(call->core, report, identity.token_id, call->arena);
    }
    return identity;
}

/* After a restart, the broker knows a worker only from its jobs. The caller may then use that
 * worker's id only if it is in the same environment as those jobs. */
static bool worker_id_is_taken(const struct call *call, const char *worker_id)
{
    const struct worker *known = pool_find(&call->broker->scheduler.pool, worker_id);
    const struct job *job;

    if (known == NULL)
        return false;
    if (known->group != NULL)
        return caller_as_worker(call, worker_id) == NULL;
    TAILQ_FOREACH (job, &known->jobs, pool_link)
        if (job->metadata->snapshot != NULL &&
            !text_equal(job->metadata->snapshot->environment_name, identity_of(call).environment))
            return true;
    return false;
}

/* A worker that speaks another protocol is told so, and not that one of its fields is unknown. */
enum wire_mode register_wire_mode(Bytes body, struct arena *arena)
{
    const PbRegisterRequest *request = message_unpack(arena, PB_REGISTER_REQUEST, body);

    return request != NULL && request->protocol_version != WORKER_PROTOCOL_VERSION ? WIRE_REPLY
                                                                                   : WIRE_REQUEST;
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
                                   sandbox_store_is_reserved(request->shelf->shelf_id)))
        return error_set(error, ERROR_INVALID_VALUE, "shelf.shelf_id", "is empty or reserved",
                         "Use up to 31 random characters");
    if (request->slots > SLOTS_MAX)
        return error_set(error, ERROR_INVALID_VALUE, "slots", "is more than 1024",
                         "Start several workers");
    if (MAX(request->n_images, request->n_host_images) > IMAGES_MAX)
        return error_set(error, ERROR_TOO_LARGE, "images", "4096", "Remove some from the host");
    for (size_t i = 0; i < request->n_host_images; i++)
        if (image_reference_check("images", image_reference(request->host_images[i], call->arena),
                                  error) < 0)
            return -EINVAL;
    return 0;
}

/* The embedded worker stops only with its broker, and comes back on the same folder. */
static void moves_order(const struct call *call, const struct worker *worker,
                        PbRegisterResponse *response)
{
    response->registry = (char *)core_image_registry(call->core);
    if (!worker->is_embedded && !text_is_empty(response->registry))
        moves_list(&call->broker->sandboxes, worker, response, call->arena);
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

    struct worker_identity identity = identity_of(call);
    struct worker *worker = leases_register(&broker->scheduler, request, &identity);
    if (worker == NULL) {
        call_fail(call, ERROR_OVERLOADED, "workers");
        return;
    }
    if (request->shelf != NULL)
        placement_reconcile(&broker->sandboxes, worker, request->shelf);
    embedded_note_registered(broker->embedded, call->origin.local_pid);

    if (request->slots == 0)
        moves_order(call, worker, response);
    response->protocol_version = WORKER_PROTOCOL_VERSION;
    response->lease_ms = (uint32_t)broker->core.authority.policy->bounds.lease_ms;
    for (size_t i = 0; i < request->n_holds; i++)
        if (lease_find(&broker->scheduler, request->holds[i]) == NULL)
            ARENA_APPEND(call->arena, response->stale, response->n_stale, request->holds[i]);
    call_answer(call, response);
    lifecycle_dispatch(&broker->scheduler);
}

void register_handle(struct call *call)
{
    struct worker_identity identity = identity_of(call);
    struct error error;

    if (registration_check(call, &error) < 0)
        call_refuse(call, &error);
    else if (!core_has_lease(call->core))
        call_fail_store(call);
    else
        call->broker->router.take_over(call, &identity, registration_conclude);
}

/* This is a long poll. It runs again each time that there may be new orders. */
void lease_handle(struct call *call)
{
    const PbLeaseRequest *request = call->request;
    struct worker *worker = caller_as_connected_worker(call, request->worker_id);

    if (worker == NULL || worker->epoch != request->epoch)
        call_fail(call, ERROR_WORKER_UNKNOWN, request->worker_id);
    else if (worker->outbox_count > 0 || call->has_timed_out)
        call_answer(call, worker_collect(worker, call->arena));
    else
        call_park(call, &worker->pollers, lease_handle, WORKER_POLL_MS);
}

static void footprints_note(struct broker *broker, const struct worker *worker,
                            const PbHeartbeatRequest *request)
{
    for (size_t i = 0; i < request->n_footprints; i++) {
        struct sandbox *sandbox =
            sandbox_find_id(&broker->sandboxes, request->footprints[i]->sandbox_id);

        if (sandbox != NULL && sandbox->worker == worker)
            sandbox_set_footprint(sandbox, request->footprints[i]);
    }
}

void heartbeat_handle(struct call *call)
{
    const PbHeartbeatRequest *request = call->request;
    const char *worker_id = request->worker_id;
    struct broker *broker = call->broker;
    struct worker *worker = caller_as_connected_worker(call, worker_id);

    if (worker == NULL) {
        call_fail(call, ERROR_WORKER_UNKNOWN, worker_id);
        return;
    }
    if (!core_has_lease(call->core)) {
        call_fail_store(call);
        return;
    }
    lease_renew(worker);
    worker_set_warnings(worker, &(struct string_list){request->warnings, request->n_warnings});
    footprints_note(broker, worker, request);
    for (size_t i = 0; i < request->n_yielded; i++) {
        struct job *job = lease_find(&broker->scheduler, request->yielded[i]);

        if (job != NULL && job->worker == worker)
            pool_yield(job);
    }
    for (size_t i = 0; i < request->n_fetching; i++) {
        struct job *job = lease_find(&broker->scheduler, request->fetching[i]);

        if (job == NULL || job->worker != worker || TAKE(job->was_fetching, true))
            continue;
        job->has_begun_fetching = true;
        job_wake(job);
    }
    call_answer(call, pb_heartbeat_response_new(call->arena));
    lifecycle_dispatch(&broker->scheduler);
}
