/* runsc_root.h: Confines the process that starts runsc.
 *
 * It first mounts what a Linux sandbox would see. That tree becomes one folder of a small root,
 * which also has runsc and its settings. The process then enters a user namespace in which no id is
 * the host's root, and a network namespace with no device. So code that breaks out of gVisor's
 * kernel, and out of runsc's own confinement, still has only its own files. */
#pragma once
#include "workers/launcher/gvisor/bundle.h"
#include "workers/launcher/host/host.h"
#include "workers/launcher/mounts/scratch.h"

/* These are paths in that root. */
#define RUNSC_PATH "/runsc"
#define RUNSC_SIDECARS_PATH "/" GVISOR_SIDECARS_NAME
#define RUNSC_STATE_PATH "/run"
#define RUNSC_SAVING_PATH "/saving"

struct runsc_root {
    const struct host *host;
    const struct order *hold; /* NULL unless the sandbox is held. */
    const struct scratch *scratch;
    int users_fd;
    struct arena *arena;
    struct bundle bundle; /* runsc_root_enter fills this. */
};

/* The caller must have new mount and pid namespaces. */
int runsc_root_enter(struct runsc_root *root, struct failure *failure);
