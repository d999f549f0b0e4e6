/* held_sandbox.h: Queues the work of one held sandbox on this worker. The structure exists while
 * the sandbox is running or has work.
 *
 * Requests start in the order in which they came. The first in line holds up the rest during its
 * checkpoint or restore, and while the sandbox starts. Requests that have started run side by side.
 * None of these functions ends a run before it returns. */
#pragma once
#include "base/identifier.h"
#include "workers/held/exec_request.h"

TAILQ_HEAD(exec_requests, exec_request);

/* Says how far it has got with dropping the processes that it saved when it stopped. */
enum drop {
    DROP_NONE,
    DROP_WANTED,
    DROP_BEGUN,
};

struct held_sandbox {
    TAILQ_ENTRY(held_sandbox) link;
    struct sandbox_store *store;
    char id[IDENTIFIER_SIZE];
    char *folder;
    struct event *turn;

    struct exec_requests waiting; /* The broker bounds their number. */
    struct exec_requests running;
    struct held_instance *held;  /* NULL while the sandbox is stopped. */
    struct archiving *archiving; /* For the first request in line, a drop or the removal. */
    enum drop drop;
    bool is_released;
    bool is_being_removed;
};

/* Queues the request. Its run ends as any other run does. */
void held_sandbox_admit(struct sandbox_store *store, struct exec_request *request);

/* Ends a request that is still waiting, as soon as that is safe. */
void held_sandbox_cancel(struct exec_request *request);

/* Call this when the request's run has ended. Returns the instance that it ran in, which lasts for
 * this turn of the loop, or NULL if it never ran. */
struct held_instance *held_sandbox_leave(struct exec_request *request);

/* Returns the sandbox with that id, which is added to the store if it is not there yet. */
struct held_sandbox *held_sandbox_obtain(struct sandbox_store *store, const char *id);

/* Has the sandbox look at its work in a later turn of the loop. It is freed then if it has none. */
void held_sandbox_wake(struct held_sandbox *sandbox);

/* These stop the running requests and the instance. The second saves the processes if it can. */
void held_sandbox_end_processes(struct held_sandbox *sandbox);
void held_sandbox_save_processes(struct held_sandbox *sandbox);

void held_sandbox_free(struct held_sandbox *sandbox);
