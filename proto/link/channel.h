/* channel.h: A channel makes typed calls to a broker, for clients and workers. Event-loop thread
 * only. */
#pragma once
#include "base/loop.h"
#include "proto/calls.h"
#include "proto/error.h"

struct channel;
struct channel_call;

struct channel_settings {
    const char *url;     /* One address, or several with commas between. */
    const char *token;   /* May be NULL. */
    const char *ca_file; /* May be NULL. */
    bool patient;        /* Wait for a broker that is not there yet. */
    /* For this long after its first failure, a call is sent again if the connection breaks or the
     * broker is overloaded. That is safe because our calls carry offsets or keys. */
    int64_t retry_ms;
};

/* Exactly one of `response` and `error` is set. Both last until this returns. */
typedef void channel_done_fn(void *context, void *response, const struct error *error);

int channel_new(struct event_base *loop, const struct channel_settings *settings,
                struct channel **ret_channel, struct error *error);

/* Calls in progress are dropped without a callback. Not from a callback. Accepts NULL. */
void channel_free(struct channel *channel);

/* With several addresses: a broker that is silent for twice this long is left for the next. */
void channel_set_patience(struct channel *channel, int64_t patience_ms);

/* Copies the request. If `slot` is not NULL it holds the call until just before `on_done`, which is
 * never called from inside this function. */
void channel_call(struct channel *channel, enum call_id id, const void *request,
                  channel_done_fn *on_done, void *context, struct channel_call **slot);

/* Drops the call in the slot, if there is one, without a callback. */
void channel_abandon(struct channel_call **slot);

/* Runs the loop until the call is over. The response is copied into the arena. */
int channel_call_wait(struct channel *channel, enum call_id id, const void *request,
                      struct arena *arena, void *ret_response, struct error *error);
