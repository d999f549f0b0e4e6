/* cluster.h: Lets several brokers work on one shared store, through which they do all their
 * coordination.
 *
 * Each unfinished job and each held sandbox has one owner broker: the broker that has it in memory
 * and runs it, just as a lone broker would. A job's `term` rises whenever its owner broker changes,
 * and the store refuses a write under an earlier term. The owner broker changes in three ways:
 *
 * - it hands waiting jobs to a broker whose workers have less to do (balance.c);
 * - a broker takes the jobs and sandboxes of a worker that registers with it (ownership.c);
 * - any broker takes over from one whose lease, on the store's clock, has run out (heartbeat.c).
 *
 * Other brokers read a job from the store (remote_job.c), and pass calls that control it to its
 * owner broker (routing.c, forwarding.c). broker->cluster is NULL unless the store is shared. Where
 * the first argument is a cluster, it may be NULL. */
#pragma once
#include "broker/call.h"
#include "broker/jobs/job.h"

struct cluster;

/* Sets broker->cluster, and returns once the others can see this broker. */
int cluster_join(struct broker *broker, const char *url);

/* Gives up its lease, so that the others take over at once. Settle the store after this. */
void cluster_leave(struct cluster *cluster);
void cluster_free(struct cluster *cluster);

/* "" for a lone broker. */
const char *cluster_own_id(const struct cluster *cluster);

/* The sandbox store of the workers inside this 'sandgate serve', whatever becomes of their
 * folder. */
const char *cluster_embedded_sandbox_store(const struct cluster *cluster);

/* Whether its lease holds. If not, others may take its jobs, so it must renew no worker's. */
bool cluster_is_sound(const struct cluster *cluster);

/* Follows a write that other brokers may be waiting to see. */
void cluster_nudge(struct cluster *cluster);

/* Its workers have changed, which the others should hear at once. */
void cluster_announce(struct cluster *cluster);

/* A write was refused for its term, or its outcome is unknown: compare memory with the store. */
void cluster_doubt(struct cluster *cluster);

/* Answers the call once every broker has the tokens' changes up to that one, or has had time to. */
void cluster_answer_when_shared(struct call *call, const void *response, int64_t token_revision);

/* The other live brokers' peer statuses. Each lasts until the loop's next turn. */
struct peer_broker {
    const char *id;
    PbPeerStatus *peer_status;
};
size_t cluster_peers(const struct cluster *cluster, const struct peer_broker **ret_peers);

/* What an owner has going at the other brokers; NULL if nothing. */
const PbOwnerUsage *cluster_usage_elsewhere(const struct cluster *cluster, const char *owner);

/* balance.c. A job has had to wait, which at another broker it might not. */
void balance_soon(struct cluster *cluster);

/* Whether another broker has a worker in that environment that is not known to lack the need. */
bool balance_has_taker(const struct cluster *cluster, const char *environment, const char *need);

/* Whether another broker has fewer jobs than slots among such workers. */
bool balance_has_idle_slot(const struct cluster *cluster, const char *environment,
                           const char *need);

/* ownership.c. Takes what the registering worker had at other brokers, then runs `next`. */
void ownership_take_worker(struct call *call, void (*next)(struct call *call));

/* The job, which is in the registry, is now another broker's. */
void ownership_give_up(struct job *job);

/* routing.c. Takes over a call that names a sandbox which may be elsewhere. It passes this broker's
 * gate before anything is written or passed on, and then the owner broker's. */
bool routing_takes_call(struct call *call);

/* After the gate: takes over a call that would change call->job, if another broker keeps that. */
bool routing_takes_control(struct call *call);

/* Passes a call to the broker that keeps its job or worker. If that has changed, it runs
 * `again`. */
void routing_pass_on(struct call *call, const char *owner_broker, void (*again)(struct call *call));

/* forwarding.c. Answers a call that came from another broker with the id of the job that it
 * started. */
void forwarded_call_name_job(struct call *call);

/* remote_job.c. Sets call->job to the job, up to date with the store, and runs `next`. */
void remote_job_resolve(struct call *call, const char *id, void (*next)(struct call *call));

/* A job that has just left the registry goes on as a remote job, for those who still watch it. */
void remote_job_retain(struct job *job);

/* The remote jobs, linked as the registry's jobs are. */
struct job *remote_job_first(const struct cluster *cluster);

/* Tells the owner broker that the remote job's caller has gone. */
void remote_job_abandon(struct job *job);
