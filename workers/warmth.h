/* warmth.h: launchers whose lanes are a Python that has already started, one for each owner who has
 * run Python lately. */
#pragma once

#include "workers/lanes.h"

struct warmth;

/* Each launcher gets these settings. The texts must outlive it. */
struct warmth *warmth_new(struct event_base *loop, const struct lanes_settings *settings);

/* Ends every job without a callback. Accepts NULL. */
void warmth_free(struct warmth *warmth);

/* Lanes in which the plan would go just as it would in a new interpreter; NULL if there are none
 * now. The job must have nothing from a profile. Asking for the same twice has them started for
 * later. */
struct lanes *warmth_offer(struct warmth *warmth, const PbAssignment *assignment, const PbJob *job,
                           const PbPlan *plan, bool honours_preload);
