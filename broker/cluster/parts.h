/* parts.h: Declares what the files in this folder share. */
#pragma once
#include "broker/cluster/cluster.h"
#include "broker/state_folder.h"
#include "broker/store/shared.h"

struct cluster {
    struct broker *broker;
    char id[IDENTIFIER_SIZE];
    struct node_identity node_identity;

    /* heartbeat.c */
    struct notifier *notifier;
    struct event *timer;
    bool is_beating;
    bool is_wanted; /* Another heartbeat should follow this one at once. */
    bool has_news;  /* Its peer status should not wait for its time. */
    bool is_in_doubt;
    int64_t renewed_ms; /* When its latest renewal was sent. */
    int64_t steady_since_ms;
    int64_t token_revision;
    struct calls awaiting_tokens;

    /* peer_status.c */
    struct arena *peers_arena;
    struct peer_broker *peers;
    size_t peer_count;
    struct index usages; /* Of PbOwnerUsage, by owner. */

    /* balance.c */
    struct event *balancing;

    /* remote_job.c */
    struct index remote_jobs_by_id;
    struct jobs remotes;

    /* ownership.c */
    struct calls registrations;

    /* forwarding.c and routing.c */
    TAILQ_HEAD(, forwarded_call_wait) forwarded_calls; /* Calls that wait for other brokers. */
    struct index forwarded_calls_by_number;
    uint64_t latest_forwarded_number;
    struct calls pausing;
};

/* heartbeat.c */
void heartbeat_start(struct cluster *cluster);

/* The next look at the store comes now. */
void heartbeat_hasten(struct cluster *cluster);

/* peer_status.c */
Bytes peer_status_write(struct cluster *cluster, struct arena *arena);
void peer_statuses_read(struct cluster *cluster, const struct peer_status_row *rows, size_t count);
void peer_statuses_clear(struct cluster *cluster);

/* NULL unless it is another broker, and alive. */
struct peer_broker *peer_find(const struct cluster *cluster, const char *id);

/* balance.c */
void balance_backlogs(struct cluster *cluster);

/* A broker with room for one more sandbox in that environment, on that image unless it is empty:
 * this one, if it has, or if none has. */
const char *balance_choose_home(const struct cluster *cluster, const char *environment,
                                const char *image);

/* ownership.c */
void ownership_receive(struct cluster *cluster, const struct arrivals *arrivals);

/* Lets go of what the store says is no longer ours, and asks again for what it says is. */
void ownership_compare(struct cluster *cluster, const struct owned_rows *owned);

/* An arriving job has all its streams here, and enters the registry. */
void ownership_assume(struct job *job);

/* One of that worker's jobs has come or gone, so its waiting registration must be made again.
 * Judged by the old one, a job that has run could be taken for one that never reached it. */
void ownership_outdate(struct cluster *cluster, const char *worker_id);

/* Lets registrations go on, if nothing that they wait for is still on its way. */
void ownership_recheck(struct cluster *cluster);

/* remote_job.c: the row is the job's latest. One that `is_arriving` is ours once it has caught
 * up. */
void remote_job_update(struct cluster *cluster, const struct job_row *row, bool is_arriving);

/* For database_jobs_changed: the unfinished remote jobs, and the revision of each. */
struct watch_list remote_jobs_list(const struct cluster *cluster, struct arena *arena);

/* Drops those that nobody needs, or with `all` every one. */
void remote_jobs_sweep(struct cluster *cluster, bool all);

/* forwarding.c */
void forwarded_call_send(struct cluster *cluster, const char *recipient,
                         PbForwardedCall *forwarded);
void forwarded_call_receive(struct cluster *cluster, Bytes packed);

/* Sends the call to that broker. `answer` is NULL if none came in time, or the broker has died. */
typedef void forwarded_call_done_fn(struct call *call, const PbForwardedCallAnswer *answer,
                                    void *context);
void forwarded_call_make(struct call *call, const char *recipient, forwarded_call_done_fn *on_done,
                         void *context);

/* Gives up on calls that have had their time. With `all`, forgets every one without a word. */
void forwarded_calls_sweep(struct cluster *cluster, bool all);

/* Answers a call that another broker forwarded, and is not this broker's to serve. */
void forwarded_call_turn_back(struct call *call);
