/* held_sandbox.h: Queues the work of one held sandbox on this worker, while it is running or has
 * work.
 *
 * Its tasks start in the order in which they came. The first in line holds up the rest while its
 * checkpoint or restore is done, or the init process is started. Tasks that have started run side
 * by side. None of these functions calls back from inside. */
#pragma once

#include "base/identifier.h"
#include "workers/held/archiver.h"
#include "workers/held/exec_request.h"
#include "workers/held/sandbox_store.h"

TAILQ_HEAD(exec_requests, exec_request);

struct held_sandbox {
    TAILQ_ENTRY(held_sandbox) link;
    struct sandbox_store *sandbox_store;
    char id[IDENTIFIER_SIZE];
    struct event *turn;

    struct exec_requests waiting; /* The broker sends at most HELD_EXECUTORS_MAX. */
    struct exec_requests running;
    struct held_instance *instance; /* NULL while it is stopped. */
    struct archiver *archiver;      /* For the first in line; or, with none, for its removal. */
    bool is_doomed;
    bool is_being_removed;
};

/* The exec request's run request ends as any other does. */
void held_sandbox_admit(struct sandbox_store *sandbox_store, struct exec_request *request);

/* The task of an exec request that is still waiting has been told to stop. */
void held_sandbox_nudge(const struct exec_request *request);

/* Its run request has ended. Gives the instance that it ran in, which lasts for this turn of the
 * loop; or NULL. */
struct held_instance *held_sandbox_leave(struct exec_request *request);

/* These obey the broker, and accept a NULL sandbox store. */
void held_sandbox_stop(struct sandbox_store *sandbox_store, const char *id);
void held_sandbox_remove(struct sandbox_store *sandbox_store, const char *id);
void held_sandboxes_stop_all(struct sandbox_store *sandbox_store);

void held_sandbox_free(struct held_sandbox *sandbox);
