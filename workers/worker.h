/* worker.h: Defines the worker, which holds all of its modules' state on one event loop. */
#pragma once
#include <sys/queue.h>

#include "authz/guard.h"
#include "base/identifier.h"
#include "proto/channel.h"
#include "workers/egress/proxy.h"
#include "workers/profile/resolved_profile.h"

#define WARNING_NO_CGROUP                                                          \
    "No cgroup can be used here, so only rlimits and a watchdog can hold limits. " \
    "'sandgate doctor' says why."

struct executors;
struct session;
struct task;

struct worker {
    char id[IDENTIFIER_SIZE];
    struct event_base *loop;
    struct channel *channel;
    struct executors *executors; /* For jobs that see nothing of the host. */
    struct launchers *launchers; /* For the others. */
    struct warm_pool *warm_pool;
    struct scheduler *scheduler;
    struct sandbox_store *sandbox_store; /* NULL if it holds no sandboxes. */
    struct host_policy host_policy;
    struct proxies proxies;
    struct broker_place broker;
    struct session *session;
    struct event *drain_order; /* Does what a first SIGTERM does. */
    TAILQ_HEAD(, task) tasks;
    struct environment detected; /* What it really is. It has no name. */
    uint32_t slots;
    uint32_t jobs_max;
    uint32_t cores;
    bool is_draining; /* It takes no more jobs, and stops when it has none. */
    int exit_code;
};

/* Takes no more jobs, and leaves the loop with `exit_code` once its tasks are gone. */
void worker_drain(struct worker *worker, int exit_code);

/* Call whenever a task has gone. */
void worker_review(struct worker *worker);

/* Leaves the loop now. */
void worker_quit(struct worker *worker, int exit_code);
