/* executors.h: Manages a pool of executors, which are the processes that build sandboxes and run
 * jobs in them. The pool is either a launcher's, where each has a sandbox ready, or a held
 * sandbox's. */
#pragma once
#include <sys/queue.h>

#include "base/loop.h"
#include "base/string_list.h"
#include "proto/error.h"
#include "proto/message.h"
#include "workers/isolation/run.h"
#include "workers/launcher/protocol/protocol.h"

struct executors;

struct executors_settings {
    unsigned count;
    const char *mode; /* MODE_SANDBOX or MODE_UNCONFINED. */
    bool is_warm;     /* The layout makes each executor a Python that has already started. */
    struct string_list hidden_paths;
    Bytes layout; /* Packed. */
    /* The launcher did not start, or it or an executor has died. Every run request has ended or
     * soon will. */
    void (*on_broken)(void *context);
    void *context;
    /* These two are for executors_new_unawaited. The handler may be NULL. */
    void (*on_started)(void *context);
    bool needs_cgroup; /* A launcher that gets none has failed to start. */
    /* If above `count`: how many executors there may be while that many jobs need one. */
    unsigned count_max;
};

/* Starts the launcher and waits for its first sandbox, so that a host that cannot isolate is an
 * error here. Call it only before the loop runs. */
int executors_new(struct event_base *loop, const struct executors_settings *settings,
                  struct executors **ret_executors, struct error *error);

/* The same without the wait. If the launcher fails or takes too long, its run requests end with the
 * reason, which executors_start_failure gives too. That is NULL unless the start has failed. */
struct executors *executors_new_unawaited(struct event_base *loop,
                                          const struct executors_settings *settings);
bool executors_have_started(const struct executors *executors);
const struct failure *executors_start_failure(const struct executors *executors);

/* Executors that a held sandbox's init process makes as they are needed. It borrows the init
 * process's socket, and uses only the count and the handler among the settings. */
struct executors *executors_new_held(struct event_base *loop,
                                     const struct executors_settings *settings, int held_init_fd);

/* Ends every job without a callback, and waits for the launcher to clear up. Accepts NULL. */
void executors_free(struct executors *executors);

/* The same without the wait, for use while the loop runs. */
void executors_free_unawaited(struct executors *executors);

/* The first READY: what the host can enforce and, if it has no cgroup, why not. */
const struct report *executors_host(const struct executors *executors);

bool executors_are_idle(const struct executors *executors);

/* Starts the run as soon as a sandbox is ready. `own_path` is as in struct order. */
int executors_start(struct executors *executors, struct run *run, const char *own_path);
