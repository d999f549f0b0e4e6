#include "clients/chat/bridge/broker_call.h"

#include "base/clock.h"

static bool error_may_pass(const struct error *error)
{
    return error_is(error, ERROR_BROKER_UNREACHABLE) || error_is(error, ERROR_STORE_UNAVAILABLE) ||
           error_is(error, ERROR_KEEPER_AWAY) || error_is(error, ERROR_OVERLOADED) ||
           error_is(error, ERROR_PROVIDER_UNAVAILABLE);
}

static void on_attempt_done(void *context, void *response, const struct error *error);

static void on_attempt_due(int fd, short what, void *context)
{
    struct broker_call *call = context;

    channel_call(call->bridge->channel, call->id, call->request, on_attempt_done, call,
                 &call->attempt);
}

static void on_attempt_done(void *context, void *response, const struct error *error)
{
    struct broker_call *call = context;

    if (error == NULL || !error_may_pass(error)) {
        broker_call_abandon(call);
        call->on_done(call->context, response, error);
        return;
    }
    if (call->timer == NULL)
        call->timer = timer_new(call->bridge->loop, on_attempt_due, call);
    timer_start(call->timer, SECOND_MS);
    if (call->on_delay != NULL)
        call->on_delay(call->context);
}

void broker_call_start(struct broker_call *call, enum call_id id, const void *request,
                       channel_done_fn *on_done)
{
    broker_call_abandon(call);
    call->arena = arena_new();
    call->id = id;
    call->request = message_copy(call->arena, request);
    call->on_done = on_done;
    on_attempt_due(-1, 0, call);
}

void broker_call_abandon(struct broker_call *call)
{
    channel_abandon(&call->attempt);
    loop_forget(&call->timer);
    arena_free(TAKE_POINTER(call->arena));
}
