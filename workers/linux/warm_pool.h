/* warm_pool.h: Keeps launchers whose executors are a Python that has already started, one for each
 * owner who has run Python lately. */
#pragma once

#include "workers/linux/executors.h"

struct warm_pool;

/* Each launcher gets these settings, whose strings must outlive the pool. The handler is called
 * when the answer of warm_pool_warning changes. */
struct warm_pool *warm_pool_new(struct event_base *loop, const struct executors_settings *settings,
                                void (*on_warning)(void *context));

/* Returns a sentence that says why jobs which could start warm do not, or NULL. Accepts NULL. */
const char *warm_pool_warning(const struct warm_pool *warm_pool);

/* Starts a warm interpreter for that run and ends it again. Returns why it failed, or NULL. */
const char *warm_pool_try(const struct warm_pool *warm_pool, const struct run *run,
                          struct arena *arena);

/* Ends every job without a callback. Accepts NULL. */
void warm_pool_free(struct warm_pool *warm_pool);

/* Returns executors in which the run would behave just as in a new interpreter, or NULL if none are
 * ready. The second request for the same kind starts them, for later runs. */
struct executors *warm_pool_offer(struct warm_pool *warm_pool, const struct run *run,
                                  bool trusts_preload);
