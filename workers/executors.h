/* executors.h: Manages a pool of executors, which are the processes that build sandboxes and run
 * jobs in them. The pool is either a launcher's, where each has a sandbox ready, or a held
 * sandbox's. */
#pragma once
#include <sys/queue.h>

#include "base/loop.h"
#include "base/string_list.h"
#include "proto/error.h"
#include "workers/launcher/protocol.h"

struct executors;
struct executor;

/* One job's request for a sandbox. The owner fills the first part and keeps the run request alive
 * until `on_ended`, which is called exactly once, and never from inside a function of this
 * module. */
struct run_request {
    struct order order;
    int fds[JOB_FD_COUNT]; /* Closed once they have been passed on. */
    void (*on_listening)(void *context,
                         int listener_fd); /* For the order's ports. It takes the socket. */
    void (*on_activity)(void *context, const struct activity *activity);
    void (*on_ended)(void *context, const struct report *report);
    void *context;

    TAILQ_ENTRY(run_request) link;
    struct executor *executor; /* NULL while it waits for one. */
};

struct executors_settings {
    unsigned count;
    bool is_unconfined;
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

/* Starts the job as soon as a sandbox is parked. */
void executors_run(struct executors *executors, struct run_request *run);

/* Sends an order that is only a kind. It does nothing while the run request has no executor. */
void executors_order(const struct run_request *run, enum order_kind kind);

void executors_signal(struct run_request *run, int signal);
void executors_resize(struct run_request *run, const PbTerminal *size);
void executors_stop(struct executors *executors, struct run_request *run);
