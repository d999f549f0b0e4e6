/* warmth.h: launchers whose lanes are a Python that has already started, one for each owner who has
 * run Python lately. */
#pragma once

#include "workers/lanes.h"

struct warmth;

/* Each launcher gets these settings, whose texts must outlive it. The handler is called when
 * warmth_warning changes. */
struct warmth *warmth_new(struct event_base *loop, const struct lanes_settings *settings,
                          void (*on_warning)(void *context));

/* A sentence that says why jobs that could start warm do not; NULL if nothing is wrong. */
const char *warmth_warning(const struct warmth *warmth);

/* The packed layout of a launcher whose interpreter can run this plan for this owner. */
Bytes warmth_pack_layout(const char *owner, const PbPlan *plan, const PbLimits *limits,
                         const struct words *preload, struct arena *arena);

/* Ends every job without a callback. Accepts NULL. */
void warmth_free(struct warmth *warmth);

/* Lanes in which the plan would go just as it would in a new interpreter; NULL if there are none
 * now. The job must have nothing from a profile. Asking for the same twice has them started for
 * later. */
struct lanes *warmth_offer(struct warmth *warmth, const PbAssignment *assignment, const PbJob *job,
                           const PbPlan *plan, bool honours_preload);
