/* parts.h: what the files of the cluster share. */
#pragma once
#include "broker/cluster/cluster.h"
#include "broker/state_folder.h"
#include "broker/store/shared.h"

struct cluster {
    struct broker *broker;
    char id[IDENTIFIER_SIZE];
    struct lineage lineage;

    /* beat.c */
    struct hints *hints;
    struct event *timer;
    bool is_beating;
    bool is_wanted; /* Another beat should follow this one at once. */
    bool has_news;  /* Its bulletin should not wait for its time. */
    bool is_in_doubt;
    int64_t renewed_ms; /* When its latest renewal was sent. */
    int64_t steady_since_ms;
    int64_t token_revision;
    struct calls awaiting_tokens;

    /* bulletins.c */
    struct arena *peers_arena;
    struct peer_broker *peers;
    size_t peer_count;
    struct index usages; /* Of PbOwnerUsage, by owner. */

    /* balance.c */
    struct event *balancing;

    /* mirror.c */
    struct index mirrors_by_id;
    struct jobs mirrors;

    /* custody.c */
    struct calls registrations;

    /* hops.c and routing.c */
    TAILQ_HEAD(, hop_wait) hops; /* Calls that wait for other brokers. */
    struct index hops_by_number;
    uint64_t latest_hop_number;
    struct calls pausing;
};

/* beat.c */
void beat_start(struct cluster *cluster);

/* The next look at the store comes now. */
void beat_hasten(struct cluster *cluster);

/* bulletins.c */
Bytes bulletin_write(struct cluster *cluster, struct arena *arena);
void bulletins_read(struct cluster *cluster, const struct bulletin_row *rows, size_t count);
void bulletins_clear(struct cluster *cluster);

/* NULL unless it is another broker, and alive. */
struct peer_broker *peer_find(const struct cluster *cluster, const char *id);

/* balance.c */
void balance_backlogs(struct cluster *cluster);

/* A broker with room for one more sandbox in that environment, on that image unless it is empty:
 * this one, if it has, or if none has. */
const char *balance_choose_home(const struct cluster *cluster, const char *environment,
                                const char *image);

/* custody.c */
void custody_receive(struct cluster *cluster, const struct arrivals *arrivals);

/* Lets go of what the store says is no longer ours, and asks again for what it says is. */
void custody_compare(struct cluster *cluster, const struct holdings *holdings);

/* An arriving job has all its streams here, and enters the registry. */
void custody_assume(struct job *job);

/* One of that worker's jobs has come or gone, so its waiting registration must be made again.
 * Judged by the old one, a job that has run could be taken for one that never reached it. */
void custody_outdate(struct cluster *cluster, const char *worker_id);

/* Lets registrations go on, if nothing that they wait for is still on its way. */
void custody_review(struct cluster *cluster);

/* mirror.c: the row is the job's latest. One that `is_arriving` is ours once it has caught up. */
void mirror_update(struct cluster *cluster, const struct job_row *row, bool is_arriving);

/* For database_jobs_changed: the unfinished mirrors, and the revision of each. */
struct watch_list mirrors_list(const struct cluster *cluster, struct arena *arena);

/* Drops those that nobody needs, or with `all` every one. */
void mirrors_sweep(struct cluster *cluster, bool all);

/* hops.c */
void hop_send(struct cluster *cluster, const char *recipient, PbHop *hop);
void hop_receive(struct cluster *cluster, Bytes packed);

/* Sends the call to that broker. `answer` is NULL if none came in time, or the broker has died. */
typedef void hop_done_fn(struct call *call, const PbHopAnswer *answer, void *context);
void hop_call(struct call *call, const char *recipient, hop_done_fn *on_done, void *context);

/* Gives up on calls that have had their time. With `all`, forgets every one without a word. */
void hops_sweep(struct cluster *cluster, bool all);

/* Answers a call that came by a hop, and is not this broker's to serve. */
void hop_turn_back(struct call *call);
