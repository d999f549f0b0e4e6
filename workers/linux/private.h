/* private.h: Declares what the files of the Linux back ends share. */
#pragma once
#include "workers/etc/snapshot.h"
#include "workers/isolation/isolation.h"
#include "workers/launcher/protocol/protocol.h"
#include "workers/linux/executors.h"
#include "workers/linux/launchers.h"
#include "workers/warm/pool.h"

struct linux_isolation {
    struct isolation base;
    struct isolation_settings settings;
    struct etc_snapshot *etc;    /* NULL in the unconfined back end. */
    struct executors *executors; /* For runs that see no host folder and no image. */
    struct launchers *launchers; /* For the others. NULL in the unconfined back end. */
    struct warm_pool *warm_pool; /* NULL in the unconfined back end. */

    /* The launcher that starts held sandboxes, once one has been needed. */
    int held_launcher_fd;
    bool may_be_saving; /* A held sandbox has been started that can save its processes. */
    pid_t held_launcher_pid;
};

static inline struct linux_isolation *linux_isolation_of(const struct isolation *isolation)
{
    return CONTAINER_OF(isolation, struct linux_isolation, base);
}

/* features.c */
struct isolation_features features_of_host(const struct host_features *host);
void features_describe(const struct isolation *isolation, finding_fn *print);

/* instance.c */
extern const struct held_backend linux_held_backend;

/* Waits that long for the launcher of held sandboxes to exit, and then kills it. */
void held_launcher_end(struct linux_isolation *isolation, int timeout_ms);
