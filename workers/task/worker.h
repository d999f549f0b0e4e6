/* worker.h: Defines the worker, which holds its tasks and everything that they share. One event
 * loop owns all of it. */
#pragma once
#include "authz/policy/guard.h"
#include "base/identifier.h"
#include "proto/link/channel.h"
#include "workers/compilers/compiler_caches.h"
#include "workers/held/sandbox_store.h"
#include "workers/images/transfers.h"
#include "workers/io/cache.h"
#include "workers/slots/scheduler.h"

/* Tasks report these events to the session with the broker. */
struct task_events {
    /* A task has gone. The broker has its result, and answered with these orders. */
    void (*on_finished)(void *context, const PbOrders *orders);
    /* A task has gone without a result, because its lease was lost. */
    void (*on_dropped)(void *context, const PbHold *hold);
    /* A call to the broker failed in a way that may have lost orders. */
    void (*on_call_failed)(void *context);
    /* A task has begun to wait for a fetch, or to make an image. */
    void (*on_status_changed)(void *context);
    void *context;
};

struct worker {
    char id[IDENTIFIER_SIZE];
    struct event_base *loop;
    struct channel *channel;
    struct isolation *isolation;
    struct isolation *gvisor; /* NULL if the host cannot run it. */
    struct scheduler *scheduler;
    struct cache *cache;
    struct cache *compilations; /* These are kept apart, so that they never evict test data. */
    struct compiler_caches *compiler_caches;
    struct builder_pool *builders;
    struct transfers *transfers;
    struct sandbox_store *sandbox_store; /* NULL if it holds no sandboxes. */
    struct host_policy host_policy;
    struct proxies proxies;
    struct task_events events;
    TAILQ_HEAD(, task) tasks;
    struct environment detected; /* The kind of environment that it really is. This has no name. */
    uint32_t slots;
    uint32_t jobs_max;
    uint32_t cores;
    bool is_draining; /* It takes no more jobs, and stops when it has none. */
};
