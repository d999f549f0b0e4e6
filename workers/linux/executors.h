/* executors.h: Manages a pool of executors, which are the processes that build sandboxes and run
 * jobs in them. In a launcher's pool, each executor builds a sandbox ahead, and is *parked* until a
 * job comes. In a held sandbox's pool, the executors run inside that sandbox. */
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
    const char *etc_path;
    struct string_list hidden_paths;
    Bytes layout; /* A packed Layout. */
    /* Called if the launcher did not start, or if it or an executor has died. Every run has ended,
     * or soon will. */
    void (*on_broken)(void *context);
    void *context;
    /* This is for executors_new_unawaited. If it is set, a launcher needs a cgroup to start. */
    bool needs_cgroup;
    /* The pool may grow from `count` to this many executors while jobs are waiting. */
    unsigned count_max;
};

/* Starts the launcher and waits for its first sandbox, so that a host that cannot isolate is an
 * error here. Call it only before the loop runs. */
int executors_new(struct event_base *loop, const struct executors_settings *settings,
                  struct executors **ret_executors, struct error *error);

/* Starts the launcher without waiting. If it fails or takes too long, its runs end with the reason.
 * executors_start_failure returns that reason, or NULL if the start has not failed. */
struct executors *executors_new_unawaited(struct event_base *loop,
                                          const struct executors_settings *settings);
const struct failure *executors_start_failure(const struct executors *executors);

/* Makes a pool whose executors a held sandbox's init process starts as they are needed. It borrows
 * the init process's socket. Of the settings, it uses only `count`, `on_broken` and `context`. */
struct executors *executors_new_held(struct event_base *loop,
                                     const struct executors_settings *settings, int held_init_fd);

/* Ends every job without a callback, and waits for the launcher to clear up. Accepts NULL. */
void executors_free(struct executors *executors);

/* Does the same without waiting, for use while the loop runs. */
void executors_free_unawaited(struct executors *executors);

/* Returns the launcher's first READY report. It says what the host can enforce and, if there is no
 * cgroup, why not. */
const struct report *executors_host(const struct executors *executors);

bool executors_are_idle(const struct executors *executors);

/* Starts the run as soon as a sandbox is ready. `own_path` is as in struct order. */
int executors_start(struct executors *executors, struct run *run, const char *own_path);
