/* broker.h: Joins the scheduler, the held sandboxes and the unanswered calls into one broker. This
 * is the state that a call's handler works on. One event loop owns all of it. */
#pragma once
#include "broker/core/embedded.h"
#include "broker/held/sandbox.h"
#include "broker/rpc/router.h"
#include "broker/scheduler/reauthorization.h"

/* The listeners implement this for CreateUrl. */
struct url_server {
    /* Makes sure that the URLs of ports are being served, and gives what they start with. If that
     * has a "*", each URL has its secret there. */
    int (*open)(void *context, const char **ret_base, struct error *error);
    void *context;
};

struct broker {
    struct core core;
    struct scheduler scheduler;
    struct reauthorization *reauthorization;
    struct sandbox_table sandboxes;
    struct manifest_sweep *manifest_sweep;
    struct embedded *embedded; /* NULL with --slots 0. Whoever creates it frees it. */

    const struct method *methods; /* Indexed by enum call_id. */
    struct router router;
    struct url_server url_server;
    TAILQ_HEAD(, call) calls;    /* Every call that has not been answered. */
    struct wait_queue congested; /* Streaming calls that wait for their listeners to have room. */

    struct event *token_expiry;
    struct event *sampling;
    int64_t started_ms; /* This is a time of the steady clock. */
    bool is_draining;   /* The broker has been asked to stop. */
};

/* Takes the policy. The broker starts with no store, and as a lone broker. */
void broker_init(struct broker *broker, struct event_base *loop,
                 const struct broker_settings *settings, struct policy *policy,
                 const struct method *methods);

/* Drain the store and drop the calls first. */
void broker_done(struct broker *broker);

/* Whether new work should be sent to this broker. */
bool broker_is_ready(const struct broker *broker);

/* Asks the gate again about every job and running sandbox. Call it when the policy has changed. */
void broker_apply_policy(struct broker *broker);

/* Stops the jobs, sandboxes and workers whose tokens are no longer valid, and does so again
 * whenever a token expires. Call it when the tokens have changed. */
void broker_apply_tokens(struct broker *broker);

PbBrokerStatus *broker_describe(const struct broker *broker, struct arena *arena);
