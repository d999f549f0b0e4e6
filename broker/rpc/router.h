/* router.h: The router gets a call to the broker that has the call's job, sandbox or worker.
 *
 * A lone broker has everything itself, and uses local_router. A broker with a shared store uses the
 * router in cluster/cluster.c. */
#pragma once
#include "broker/pool/pool.h"
#include "broker/rpc/method.h"

struct router {
    /* Takes a decoded call to its first stage, at this broker or at another. */
    void (*route)(struct call *call);
    /* Finds a job that is not in the registry, and then does as call_find_job says. */
    void (*find_job)(struct call *call, const char *id, void (*next)(struct call *call));
    /* Passes the call to that broker. If that is no longer the right one, `again` runs later. */
    void (*forward)(struct call *call, const char *broker_id, void (*again)(struct call *call));

    /* Brings a registering worker's jobs and sandboxes to this broker, and then runs `next`. */
    void (*take_over)(struct call *call, const struct worker_identity *identity,
                      void (*next)(struct call *call));
    /* Whether all of a worker's jobs are here. `worker` is NULL if it has not registered here. */
    bool (*has_taken_over)(const struct worker *worker);
    /* Answers with call->response once every broker has that revision of the tokens. */
    void (*publish_tokens)(struct call *call, int64_t revision);
    /* Detaches the jobs of other brokers whose caller was on a connection that has closed. */
    void (*hang_up)(void *context, uint64_t connection);
    void *context;
};

extern const struct router local_router;
