/* keep.h: a held sandbox's processes, as the worker sees them: its keeper, lanes and way out. */
#pragma once

#include "workers/egress/proxy.h"
#include "workers/lanes.h"

enum keep_state {
    KEEP_STARTING,
    KEEP_RUNNING,
    KEEP_STOPPING,
    KEEP_GONE, /* It has no process left. */
};

/* All that a keeper is built with. Jobs that ask for the same can share it. */
struct keep_terms {
    PbLayout *layout; /* Without the home. */
    PbLimits *limits;
    PbNetwork *network; /* May be NULL. */
    struct disk_terms disk;
};

struct keep {
    enum keep_state state;
    struct report start; /* READY or FAILED, once it is no longer starting. */
    struct lanes *lanes;
    struct proxy *proxy; /* NULL if it has no way out. */

    struct arena *arena;
    Bytes terms[3];
    int image_lock_fd; /* -1 if it has no image. */
    int fd;
    struct event *readable;
    struct event *changed;
};

struct shelf;

/* `changed` is activated whenever the state changes. `home` is a canonical path. */
int keep_new(struct shelf *shelf, const char *home, const struct keep_terms *terms,
             struct event *changed, struct keep **ret_keep);

/* Any process that is left ends, and any claim is dropped. Accepts NULL. */
void keep_free(struct keep *keep);

bool keep_has_terms(const struct keep *keep, const struct keep_terms *terms);

/* Accepts NULL. */
void keep_stop(struct keep *keep);

/* Has what a job's leftover processes write to that pipe read and dropped. */
void keep_drain(const struct keep *keep, int fd);
