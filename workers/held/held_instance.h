/* held_instance.h: An instance is a running held sandbox as the worker sees it: its init process,
 * its executors and its proxy. */
#pragma once

#include "workers/egress/proxy.h"
#include "workers/executors.h"

enum held_instance_state {
    HELD_INSTANCE_STARTING,
    HELD_INSTANCE_RUNNING,
    HELD_INSTANCE_STOPPING,
    HELD_INSTANCE_GONE, /* It has no process left. */
};

/* All that an init process is built with. Jobs that ask for the same can share it. */
struct held_instance_parameters {
    PbLayout *layout; /* Without the home. */
    PbLimits *limits;
    PbNetwork *network; /* May be NULL. */
    struct disk_parameters disk;
};

struct held_instance {
    enum held_instance_state state;
    struct report start; /* READY or FAILED, once it is no longer starting. */
    struct executors *executors;
    struct proxy *proxy; /* NULL if it has no way out. */

    struct arena *arena;
    Bytes parameters[3];
    int image_lock_fd; /* -1 if it has no image. */
    int fd;
    struct event *readable;
    struct event *changed;
};

struct sandbox_store;

/* `changed` is activated whenever the state changes. `home` is a canonical path. */
int held_instance_new(struct sandbox_store *sandbox_store, const char *home,
                      const struct held_instance_parameters *parameters, struct event *changed,
                      struct held_instance **ret_instance);

/* Any process that is left ends, and any run request is dropped. Accepts NULL. */
void held_instance_free(struct held_instance *instance);

bool held_instance_has_parameters(const struct held_instance *instance,
                                  const struct held_instance_parameters *parameters);

/* Accepts NULL. */
void held_instance_stop(struct held_instance *instance);

/* Has what a job's leftover processes write to that pipe read and dropped. */
void held_instance_drain(const struct held_instance *instance, int fd);
