/* pool.h: Keeps snapshots of the Pythons that owners have run lately, within a bound on their
 * memory. A snapshot serves one owner, and only those runs whose settings are the same. */
#pragma once
#include "workers/warm/maker.h"

struct warm_pool;

/* The handler is called with its context when the answer of warm_pool_warning changes. */
struct warm_pool *warm_pool_new(const struct warm_backend *backend,
                                void (*on_warning)(void *context), void *context);

/* Call this after the back end has dropped its runs. Accepts NULL. */
void warm_pool_free(struct warm_pool *pool);

/* Returns a snapshot from which the run would behave just as in a new interpreter, or NULL if there
 * is none. It is valid until the loop runs again. The second request for the same kind has one
 * made, for later runs. */
struct warm_snapshot *warm_pool_offer(struct warm_pool *pool, const struct run *run);

/* Returns a sentence that says why jobs which could start warm do not, or NULL. Accepts NULL. */
const char *warm_pool_warning(const struct warm_pool *pool);

/* Runs the loop to make a snapshot for that run, and drops it. Returns why that failed, or NULL. */
const char *warm_pool_try(const struct warm_pool *pool, const struct run *run, struct arena *arena);
