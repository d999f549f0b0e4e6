/* store.h: Runs database operations on a thread of its own, and commits them in groups.
 *
 * Store operations run in the order in which they were submitted, and are reported in that order.
 * All that are waiting when the thread comes round share one transaction. Their number is bounded
 * by the calls and jobs that they belong to. */
#pragma once
#include "base/loop.h"
#include "broker/store/notifier.h"
#include "broker/store/sql/database.h"

struct store;

struct store_operation {
    /* On the store's thread; may be NULL. If its transaction fails it is run again alone, so that
     * one bad store operation fails no other. It must touch nothing that the loop may change
     * meanwhile. */
    int (*work)(struct database *database, void *context);
    /* On the loop, after the commit. `status` is 0 or a negative errno. */
    void (*on_done)(void *context, int status);
    void *context;
    bool is_durable;
};

/* Takes the database, whatever happens. */
int store_new(struct event_base *loop, struct database *database, struct store **ret_store);

/* Accepts NULL. Settle it first. */
void store_free(struct store *store);

void store_submit(struct store *store, const struct store_operation *operation);

/* Sends a notification once the store operations that were submitted in this turn of the loop have
 * been committed. */
void store_notify(struct store *store, struct notifier *notifier);

/* Whether its latest transaction could be committed. */
bool store_is_working(const struct store *store);

/* Blocks until every store operation has been reported, those that the reports lead to included. */
void store_drain(struct store *store);
