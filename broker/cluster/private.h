/* private.h: Declares what the files in this folder share. cluster.h explains how they fit. */
#pragma once
#include "base/wait_queue.h"
#include "broker/rpc/call.h"
#include "broker/store/files/state_folder.h"
#include "broker/store/tables/jobs.h"
#include "broker/store/tables/shared.h"

/* This broker's copy of a job that another broker owns, or that has finished. */
struct remote_job {
    TAILQ_ENTRY(remote_job) link;
    struct job *job; /* A reference. The job is not in the registry. */
    bool
        is_arriving; /* This broker owns the job, and runs it once it has copied all its streams. */
    bool is_fetching;
    int64_t revision; /* The revision of the row that the copy has caught up with, or -1. */
    int64_t used_ms;
};

struct cluster {
    struct broker *broker;
    struct core *core;
    struct scheduler *scheduler;
    struct peers *peers;
    char id[IDENTIFIER_SIZE];
    struct node_identity node_identity;

    /* heartbeat.c */
    struct notifier *notifier;
    struct event *timer;
    bool is_in_heartbeat;
    bool is_wanted;     /* Another heartbeat should follow this one at once. */
    bool has_changes;   /* The next heartbeat should publish this broker's status. */
    bool is_in_doubt;   /* The next heartbeat should compare memory with the store. */
    int64_t renewed_ms; /* When the latest renewal of the lease was sent. */
    int64_t steady_since_ms;
    int64_t token_revision;
    struct wait_queue awaiting_tokens;

    /* balance.c */
    struct event *balancing;

    /* remote_job.c */
    struct index remote_jobs_by_id;
    TAILQ_HEAD(, remote_job) remote_jobs;

    /* ownership.c */
    struct wait_queue registrations;

    /* forwarding.c and routing.c */
    TAILQ_HEAD(, sent_call) sent_calls; /* Calls that wait for answers from other brokers. */
    struct index sent_calls_by_number;
    uint64_t latest_call_number;
    struct wait_queue pausing;
};

static inline struct cluster *cluster_of(const struct call *call)
{
    return call->broker->router.context;
}

/* heartbeat.c */
void heartbeat_start(struct cluster *cluster);

/* Runs the next heartbeat now. */
void heartbeat_schedule_now(struct cluster *cluster);

/* These also make it publish this broker's status, or compare memory with the store. */
void heartbeat_announce(struct cluster *cluster);
void heartbeat_mark_in_doubt(struct cluster *cluster);

/* Implements the router's `publish_tokens`. */
void heartbeat_publish_tokens(struct call *call, int64_t revision);

/* peer_status.c */
Bytes peer_status_write(struct cluster *cluster, struct arena *arena);
void peer_statuses_read(struct cluster *cluster, const struct peer_status_row *rows, size_t count);

/* balance.c */
void balance_backlogs(struct cluster *cluster);

/* If a job waits for a sandbox that is in the registry, no worker here had room for it. This gives
 * such sandboxes to a broker that has one. */
void balance_moving_sandboxes(struct cluster *cluster);

/* Chooses the broker for a new sandbox. That is this broker, unless only another has a worker with
 * room and with the image. `image` may be empty. */
const char *balance_choose_broker(const struct cluster *cluster, const char *environment,
                                  const char *image, bool needs_gvisor);

/* ownership.c */

/* Implements the router's `take_over`. */
void ownership_take_over(struct call *call, const struct worker_identity *identity,
                         void (*next)(struct call *call));

/* Takes in the jobs and sandboxes that the store has given to this broker. */
void ownership_receive(struct cluster *cluster, const struct arrivals *arrivals);

/* Turns a job in the registry into a remote job, because another broker owns it now. */
void ownership_give_up(struct cluster *cluster, struct job *job);

/* Gives up what the store says is no longer ours, and asks again for what is ours but missing. */
void ownership_compare(struct cluster *cluster, const struct owned_rows *owned);

/* Puts an arriving job in the registry. All its streams must have been copied. */
void ownership_assume(struct cluster *cluster, struct job *job);

/* Refuses that worker's waiting registration, so that it registers again. Call this when one of its
 * jobs has come or gone. By the old registration, a job that has run could be mistaken for one that
 * never reached the worker. */
void registrations_invalidate(struct cluster *cluster, const char *worker_id);

/* Lets the waiting registrations go on, unless a job that they need is still arriving. */
void registrations_resume(struct cluster *cluster);

/* remote_job.c */

/* Implements the router's `find_job`. */
void remote_job_find_for_call(struct call *call, const char *id, void (*next)(struct call *call));

/* Returns NULL if there is no such remote job. */
struct remote_job *remote_job_find(const struct cluster *cluster, const char *id);

/* Keeps a job that is leaving the registry as a remote job, for those who still watch it. */
struct remote_job *remote_job_add(struct cluster *cluster, struct job *job);

/* Brings a remote job up to date with its latest row. If `is_arriving`, this broker now owns it. */
void remote_job_update(struct cluster *cluster, const struct job_row *row, bool is_arriving);

/* Lists the unfinished remote jobs and their revisions, for database_jobs_changed. */
struct watch_list remote_jobs_list(const struct cluster *cluster, struct arena *arena);

/* Drops the remote jobs that nobody needs, or with `all` every one. */
void remote_jobs_sweep(struct cluster *cluster, bool all);

/* routing.c implements the router's `route` and `forward`. */
void routing_route(struct call *call);
void routing_forward(struct call *call, const char *broker_id, void (*again)(struct call *call));

/* forwarding.c */

/* Sends the call to that broker. `answer` is NULL if none came in time, or the broker has died. */
typedef void forwarded_fn(struct call *call, const PbForwardedCallAnswer *answer);
void forwarding_send_call(struct call *call, const char *recipient, forwarded_fn *on_done);

/* Tells a remote job's owner broker that the job's caller has gone. */
void forwarding_send_abandoned(struct cluster *cluster, const char *job_id);

/* Tells the broker that forwarded this call that it has come to the wrong broker, and frees it. */
void forwarding_redirect(struct call *call);

void forwarding_receive(struct cluster *cluster, Bytes packed);

/* Gives up on the sent calls whose time has run out or whose recipient has died. */
void forwarding_sweep(struct cluster *cluster);
