/* Connects to, pauses and ends sandboxes. */
#include "broker/listeners/e2b/control/handlers.h"
#include "broker/listeners/e2b/core/answer.h"
#include "broker/listeners/e2b/core/sandbox.h"

static PbSandboxRequest *sandbox_request_new(const struct e2b_request *request)
{
    PbSandboxRequest *named = pb_sandbox_request_new(request->arena);

    named->sandbox = request->key;
    return named;
}

static void on_token_got(struct e2b_request *request)
{
    e2b_answer(request, request->sandbox->paused ? HTTP_STATUS_CREATED : HTTP_STATUS_OK,
               e2b_connection_json(request));
}

static void on_resumed(struct e2b_request *request)
{
    e2b_call(request, CALL_GET_ACCESS_TOKEN, e2b_sandbox_named(request), on_token_got);
}

static void sandbox_resume(struct e2b_request *request)
{
    e2b_resume(request, ((const PbE2bConnection *)request->body)->timeout, on_resumed);
}

void e2b_connect(struct e2b_request *request)
{
    const PbE2bConnection *connection = request->body;
    bool has_chosen = request->sandbox->paused && connection->mode_case != 0;
    PbSandboxRequest *stop = sandbox_request_new(request);

    stop->kill = true;
    if (has_chosen && !connection->memory)
        e2b_call(request, CALL_STOP, stop, sandbox_resume);
    else if (has_chosen && !request->sandbox->keeps_processes)
        e2b_fail(request, ERROR_E2B_UNSUPPORTED,
                 "restoring the memory of a sandbox that has stopped");
    else
        sandbox_resume(request);
}

void e2b_set_timeout(struct e2b_request *request)
{
    if (request->sandbox->paused)
        e2b_fail(request, ERROR_E2B_NOT_FOUND, request->key, "running sandbox");
    else
        e2b_lifetime_set(request, ((const PbE2bTimeout *)request->body)->timeout,
                         e2b_answer_nothing);
}

void e2b_pause(struct e2b_request *request)
{
    const PbE2bPause *wanted = request->body;
    PbPauseRequest *pause = pb_pause_request_new(request->arena);

    pause->sandbox = request->key;
    pause->stop = wanted->mode_case != 0 && !wanted->memory;
    if (request->sandbox->paused)
        e2b_refuse_as(request, HTTP_STATUS_CONFLICT, NULL, "The sandbox is paused already.");
    else
        e2b_call(request, CALL_PAUSE, pause, e2b_answer_nothing);
}

void e2b_kill(struct e2b_request *request)
{
    e2b_call(request, CALL_RELEASE, sandbox_request_new(request), e2b_answer_nothing);
}
