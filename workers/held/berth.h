/* berth.h: one held sandbox on this worker, while it is running or has work.
 *
 * Its tasks start in the order in which they came. The first in line holds up the rest while its
 * checkpoint or restore is done, or the keeper is started. Tasks that have started run side by
 * side. None of these functions calls back from inside.
 */
#pragma once

#include "base/identifier.h"
#include "workers/held/archiver.h"
#include "workers/held/shelf.h"
#include "workers/held/visit.h"

TAILQ_HEAD(visits, visit);

struct berth {
    TAILQ_ENTRY(berth) link;
    struct shelf *shelf;
    char id[IDENTIFIER_SIZE];
    struct event *turn;

    struct visits waiting; /* The broker sends at most HELD_LANES_MAX. */
    struct visits running;
    struct keep *keep;         /* NULL while it is stopped. */
    struct archiver *archiver; /* For the first in line; or, with none, for its removal. */
    bool is_doomed;
    bool is_being_removed;
};

/* The visit's claim ends as any other does. */
void berth_admit(struct shelf *shelf, struct visit *visit);

/* The task of a visit that is still waiting has been told to stop. */
void berth_nudge(const struct visit *visit);

/* Its claim has ended. Gives the keep that it ran in, which lasts for this turn of the loop; or
 * NULL. */
struct keep *berth_leave(struct visit *visit);

/* These obey the broker, and accept a NULL shelf. */
void berth_stop(struct shelf *shelf, const char *id);
void berth_remove(struct shelf *shelf, const char *id);
void berths_stop_all(struct shelf *shelf);

void berth_free(struct berth *berth);
