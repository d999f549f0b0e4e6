#include "clients/mcp/server.h"

#include "base/clock.h"
#include "base/log.h"
#include "clients/command/interrupts.h"
#include "clients/mcp/jobs.h"
#include "clients/mcp/protocol.h"
#include "clients/mcp/request.h"

/* These timeouts keep a broker or a reader that has gone from delaying the exit. The release gets
 * longer, because it waits for the broker's disk. */
#define CALLS_TIMEOUT_MS (5 * SECOND_MS)
#define RELEASE_TIMEOUT_MS (25 * SECOND_MS)

static void on_end(void *context)
{
    struct mcp_server *server = context;

    server->is_ending = true;
    mcp_transport_close_input(server->transport);
}

static void on_interrupt(int fd, short what, void *context)
{
    struct mcp_server *server = context;

    server->interrupt = interrupts_take(fd);
    on_end(server);
}

static void on_wait_timeout(int fd, short what, void *context)
{
    *(bool *)context = true;
}

static void loop_await(struct event_base *loop, int64_t timeout_ms,
                       bool (*is_over)(const void *context), const void *context)
{
    bool is_late = false;
    struct event *timer = timer_new(loop, on_wait_timeout, &is_late);

    timer_start(timer, timeout_ms);
    while (!is_late && !is_over(context))
        event_base_loop(loop, EVLOOP_ONCE);
    loop_forget(&timer);
}

static bool server_is_idle(const void *context)
{
    const struct mcp_server *server = context;

    return server->request_count == 0 && mcp_jobs_have_ended(server) &&
           mcp_transport_is_flushed(server->transport);
}

static bool call_is_over(const void *slot)
{
    return *(struct channel_call *const *)slot == NULL;
}

/* Logs a failed release, unless the sandbox never existed because it was denied or could not be
 * made. */
static void on_released(void *context, void *response, const struct error *error)
{
    if (error != NULL && !error_is(error, ERROR_SANDBOX_NOT_FOUND) && !error_is_denial(error))
        error_log(error);
}

static void sandbox_release(const struct mcp_server *server)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbSandboxRequest *request = pb_sandbox_request_new(arena);
    struct channel_call *call = NULL;

    request->sandbox = server->sandbox;
    request->idempotency_key = connection_random_key(arena);
    channel_call(server->connection->channel, CALL_RELEASE, request, on_released, NULL, &call);
    loop_await(server->connection->loop, RELEASE_TIMEOUT_MS, call_is_over, &call);
    if (call != NULL)
        log_line("The broker does not answer. When it is back: sandgate sandbox release %s",
                 server->sandbox);
    channel_abandon(&call);
}

static void server_shut_down(struct mcp_server *server)
{
    mcp_jobs_cancel(server);
    loop_await(server->connection->loop, CALLS_TIMEOUT_MS, server_is_idle, server);

    while (!TAILQ_EMPTY(&server->requests))
        mcp_request_cancel(TAILQ_FIRST(&server->requests));
    mcp_jobs_free(server);
    if (server->owns_sandbox && server->has_used_sandbox)
        sandbox_release(server);
}

void mcp_server_run(struct mcp_server *server, int interrupt_fd)
{
    struct mcp_transport_handlers handlers = {mcp_protocol_on_line, mcp_protocol_on_overflow,
                                              on_end, server};
    struct event_base *loop = server->connection->loop;
    struct event *interrupt = loop_watch(loop, interrupt_fd, EV_READ, on_interrupt, server);

    TAILQ_INIT(&server->requests);
    TAILQ_INIT(&server->jobs);
    server->transport = mcp_transport_new(loop, &handlers);
    while (!server->is_ending)
        event_base_loop(loop, EVLOOP_ONCE);

    server_shut_down(server);
    loop_forget(&interrupt);
    mcp_transport_free(TAKE_POINTER(server->transport));
}
