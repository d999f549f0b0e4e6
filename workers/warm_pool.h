/* warm_pool.h: Keeps launchers whose executors are a Python that has already started, one for each
 * owner who has run Python lately. */
#pragma once

#include "workers/executors.h"

struct warm_pool;

/* Each launcher gets these settings, whose texts must outlive it. The handler is called when
 * warm_pool_warning changes. */
struct warm_pool *warm_pool_new(struct event_base *loop, const struct executors_settings *settings,
                                void (*on_warning)(void *context));

/* A sentence that says why jobs that could start warm do not; NULL if nothing is wrong. */
const char *warm_pool_warning(const struct warm_pool *warm_pool);

/* The packed layout of a launcher whose interpreter can run this plan for this owner. */
Bytes warm_pool_pack_layout(const char *owner, const PbPlan *plan, const PbLimits *limits,
                            const struct string_list *preload, struct arena *arena);

/* Ends every job without a callback. Accepts NULL. */
void warm_pool_free(struct warm_pool *warm_pool);

/* Executors in which the plan would go just as it would in a new interpreter; NULL if there are
 * none now. The job must have nothing from a profile. Asking for the same twice has them started
 * for later. */
struct executors *warm_pool_offer(struct warm_pool *warm_pool, const PbAssignment *assignment,
                                  const PbJob *job, const PbPlan *plan, bool honours_preload);
