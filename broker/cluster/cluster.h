/* cluster.h: Lets several brokers work on one shared store, through which they do all their
 * coordination. It replaces a lone broker's coordinator and router with its own.
 *
 * Each unfinished job and each held sandbox has one owner broker, which has it in memory and runs
 * it just as a lone broker would. A job's `term` rises whenever its owner changes, and the store
 * refuses a write under an earlier term. The owner changes in three ways:
 *
 * - a broker hands waiting jobs to one whose workers have less to do (balance.c);
 * - a broker takes the jobs and sandboxes of a worker that registers with it (ownership.c);
 * - any broker takes over from one whose lease has run out, by the store's clock (heartbeat.c).
 *
 * The other brokers read a job from the store (remote_job.c), and forward the calls that control it
 * to its owner (routing.c and forwarding.c). */
#pragma once
#include "broker/rpc/broker.h"

struct cluster;

/* Returns once the other brokers can see this one. Free the cluster even if this fails. */
int cluster_join(struct broker *broker, const char *url, struct cluster **ret_cluster);

/* Gives up the lease, so that the others take over at once. Drain the store after this. */
void cluster_leave(struct cluster *cluster);

/* Both of these accept NULL. */
void cluster_free(struct cluster *cluster);
