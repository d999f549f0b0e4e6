#include <signal.h>
#include <sys/param.h>

#include "authz/policy/delegation.h"
#include "base/text.h"
#include "broker/api/jobs/handlers.h"
#include "broker/pool/orders.h"
#include "broker/rpc/call_job.h"
#include "broker/scheduler/lifecycle.h"

/* Cancel waits this long for the job's result. If the worker is away, it then answers without
 * one. */
#define CANCEL_WAIT_MS 5000

static uint64_t key_hash(const char *key)
{
    char digest[DIGEST_TEXT_SIZE];

    digest_of(bytes_of(key, strlen(key)), digest);
    digest[2 * sizeof(uint64_t)] = '\0';
    return strtoull(digest, NULL, 16);
}

static bool key_was_used(const struct job *job, const char *key)
{
    uint64_t hash = key_hash(key);

    for (unsigned i = 0; i < MIN(job->signal_key_count, SIGNAL_KEYS_KEPT); i++)
        if (job->signal_keys[i] == hash)
            return true;
    return false;
}

static void key_remember(struct job *job, const char *key)
{
    if (text_is_empty(key))
        return;
    if (job->signal_keys == NULL)
        job->signal_keys = arena_take(job->arena, SIGNAL_KEYS_KEPT * sizeof(*job->signal_keys));
    job->signal_keys[job->signal_key_count++ % SIGNAL_KEYS_KEPT] = key_hash(key);
}

static int signal_send(struct job *job, const PbSignalRequest *request, struct error *error)
{
    if (key_was_used(job, request->idempotency_key))
        return 0;
    if (job->phase != PHASE_RUNNING)
        return error_set(error, ERROR_JOB_NOT_RUNNING, job->id);
    if (order_signal(job, request->signal) < 0)
        return error_set(error, ERROR_OVERLOADED, "signals waiting for a worker");
    key_remember(job, request->idempotency_key);
    return 0;
}

static void signal_follow(struct call *call)
{
    struct error error;

    if (signal_send(call->job, call->request, &error) < 0)
        call_refuse(call, &error);
    else
        call_answer(call, job_to_status(call->job, call->arena));
}

void signal_handle(struct call *call)
{
    const PbSignalRequest *request = call->request;

    if (request->signal == 0 || request->signal >= NSIG)
        call_fail(call, ERROR_INVALID_VALUE, "signal", "is not a signal's number",
                  "Give it 1 to 64, such as 15 for SIGTERM");
    else
        call_find_job(call, request->job_id, signal_follow);
}

static void resize_follow(struct call *call)
{
    struct job *job = call->job;

    if (!job->metadata->has_terminal)
        call_fail(call, ERROR_INVALID_VALUE, "job_id", "names a job with no terminal",
                  "Start the job with 'tty'");
    else if (job->phase != PHASE_RUNNING)
        call_fail(call, ERROR_JOB_NOT_RUNNING, job->id);
    else if (order_resize(job, ((const PbResizeRequest *)call->request)->tty) < 0)
        call_fail(call, ERROR_OVERLOADED, "signals waiting for a worker");
    else
        call_answer(call, job_to_status(job, call->arena));
}

void resize_handle(struct call *call)
{
    const PbResizeRequest *request = call->request;

    if (request->tty == NULL)
        call_fail(call, ERROR_INVALID_VALUE, "tty", "is missing", "Give it rows and columns");
    else
        call_find_job(call, request->job_id, resize_follow);
}

static void cancel_await(struct call *call)
{
    if (call->job->phase == PHASE_FINISHED || call->has_timed_out)
        call_answer(call, job_to_status(call->job, call->arena));
    else
        call_park(call, &call->job->watchers, cancel_await, CANCEL_WAIT_MS);
}

static void cancel_follow(struct call *call)
{
    lifecycle_stop(call->job, NULL);
    cancel_await(call);
}

struct key_lookup {
    struct job_row wanted;
    struct job_row found;
};

static int key_look_up(struct database *database, struct call *call)
{
    struct key_lookup *lookup = call->state;
    int status = database_job_find_key(database, &lookup->wanted, call->arena, &lookup->found);

    return status == -ENOENT ? 0 : status;
}

static void on_key_looked_up(struct call *call)
{
    const struct key_lookup *lookup = call->state;
    PbCancelRequest *request = call->request;

    if (lookup->found.id == NULL) {
        call_fail(call, ERROR_JOB_NOT_FOUND, request->job_key);
        return;
    }
    request->job_id = (char *)lookup->found.id;
    cancel_handle(call);
}

void cancel_handle(struct call *call)
{
    const PbCancelRequest *request = call->request;

    if (!text_is_empty(request->job_id) || text_is_empty(request->job_key)) {
        call_find_job(call, request->job_id, cancel_follow);
        return;
    }
    CALL_SET_STATE(call, struct key_lookup, {.owner = call_owner(call), .key = request->job_key});
    call_read_store(call, key_look_up, on_key_looked_up);
}
