/* lanes.h: a pool of lanes: a launcher's, each with a parked sandbox, or a held sandbox's. */
#pragma once
#include <sys/queue.h>

#include "base/loop.h"
#include "base/words.h"
#include "proto/error.h"
#include "workers/launcher/protocol.h"

struct lanes;
struct lane;

/* One job's claim on a sandbox. The owner fills the first part and keeps the claim alive until
 * `on_ended`, which is called exactly once, and never from inside a function of this module. */
struct claim {
    struct order order;
    int fds[JOB_FD_COUNT]; /* Closed once they have been passed on. */
    void (*on_listening)(void *context,
                         int listener_fd); /* For the order's ports. It takes the socket. */
    void (*on_activity)(void *context, const struct activity *activity);
    void (*on_ended)(void *context, const struct report *report);
    void *context;

    TAILQ_ENTRY(claim) link;
    struct lane *lane; /* NULL while it waits for one. */
};

struct lanes_settings {
    unsigned count;
    bool is_unconfined;
    struct words hidden_paths;
    Bytes layout; /* Packed. */
    /* The launcher did not start, or it or a lane has died. Every claim has ended or soon will. */
    void (*on_broken)(void *context);
    void *context;
    /* These two are for lanes_new_unawaited. The handler may be NULL. */
    void (*on_started)(void *context);
    bool needs_cgroup; /* A launcher that gets none has failed to start. */
    /* If above `count`: how many lanes there may be while that many jobs need one. */
    unsigned count_max;
};

/* Starts the launcher and waits for its first sandbox, so that a host that cannot isolate is an
 * error here. Call it only before the loop runs. */
int lanes_new(struct event_base *loop, const struct lanes_settings *settings,
              struct lanes **ret_lanes, struct error *error);

/* The same without the wait. If the launcher fails or takes too long, its claims end with the
 * reason, which lanes_start_failure gives too. That is NULL unless the start has failed. */
struct lanes *lanes_new_unawaited(struct event_base *loop, const struct lanes_settings *settings);
bool lanes_have_started(const struct lanes *lanes);
const struct failure *lanes_start_failure(const struct lanes *lanes);

/* Lanes that a held sandbox's keeper makes as they are needed. It borrows the keeper's socket, and
 * uses only the count and the handler among the settings. */
struct lanes *lanes_new_held(struct event_base *loop, const struct lanes_settings *settings,
                             int keeper_fd);

/* Ends every job without a callback, and waits for the launcher to clear up. Accepts NULL. */
void lanes_free(struct lanes *lanes);

/* The same without the wait, for use while the loop runs. */
void lanes_free_unawaited(struct lanes *lanes);

/* The first READY: what the host can enforce and, if it has no cgroup, why not. */
const struct report *lanes_host(const struct lanes *lanes);

bool lanes_are_idle(const struct lanes *lanes);

/* Starts the job as soon as a sandbox is parked. */
void lanes_run(struct lanes *lanes, struct claim *claim);

/* Sends an order that is only a kind. It does nothing while the claim has no lane. */
void lanes_order(const struct claim *claim, enum order_kind kind);

void lanes_signal(struct claim *claim, int signal);
void lanes_resize(struct claim *claim, const PbTerminal *size);
void lanes_stop(struct lanes *lanes, struct claim *claim);
