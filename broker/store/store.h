/* store.h: Runs database operations on a thread of its own, and commits them in groups.
 *
 * Operations run, and are reported, in the order in which they were submitted. All those that are
 * waiting when the thread becomes free share one transaction. The queue has no bound of its own,
 * because each operation belongs to a call or a job, and those are bounded. */
#pragma once
#include "base/loop.h"
#include "broker/store/notifier.h"
#include "broker/store/sql/database.h"

struct store;

struct store_operation {
    /* Runs on the store's thread, and may be NULL. It must touch nothing that the loop may change
     * meanwhile. If the shared transaction fails, it is run again alone, so that one bad operation
     * fails no other. */
    int (*work)(struct database *database, void *context);
    /* Runs on the loop, after the commit. `status` is 0 or a negative errno. */
    void (*on_done)(void *context, int status);
    void *context;
    bool is_durable;
};

/* Takes ownership of the database, even if it fails. */
int store_new(struct event_base *loop, struct database *database, struct store **ret_store);

/* Drain the store first. Accepts NULL. */
void store_free(struct store *store);

void store_submit(struct store *store, const struct store_operation *operation);

/* Sends a notification once the store operations that were submitted in this turn of the loop have
 * been committed. */
void store_notify(struct store *store, struct notifier *notifier);

/* Whether its latest transaction could be committed. */
bool store_is_working(const struct store *store);

/* Blocks until every operation has been reported, including any that the callbacks submit. */
void store_drain(struct store *store);
