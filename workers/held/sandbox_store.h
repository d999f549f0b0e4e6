/* sandbox_store.h: A sandbox store is the folder in which a worker keeps its held sandboxes.
 *
 *     STATE/held/NAME/shelf             as in sandbox_store_file.h; its worker locks it
 *     STATE/held/NAME/ID/home           a sandbox's files, as in home.h
 *     STATE/held/NAME/ID/checkpoints
 *     STATE/held/NAME/ID/usage          as in launcher/disk/quota.h
 *     STATE/held/NAME/ID/monitor.sock   while it runs, as in launcher/held/monitor_link.h
 *
 * NAME is "local" for the worker of 'sandgate serve'. Any other takes the first free number, so one
 * that is restarted finds its sandbox store again.
 *
 * A sandbox store that no worker has locked is vacant. The broker may give its sandboxes to another
 * worker on the same state folder, which then moves them to its own sandbox store. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "base/identifier.h"
#include "base/index.h"
#include "base/string_list.h"
#include "proto/daemon_options.h"
#include "workers/launcher/protocol.h"

struct sandbox_store {
    struct worker *worker;
    struct arena *arena;
    const char *path; /* Canonical. */
    char id[IDENTIFIER_SIZE];
    int lock_fd;
    struct vacancies *vacancies;
    struct daemon_settings caps;
    struct string_list hidden_paths;

    TAILQ_HEAD(, held_sandbox) sandboxs; /* The sandboxes that are running or have work. */
    struct index by_id;

    /* The launcher that starts init processes, once one has been needed. */
    int held_launcher_fd;
    pid_t held_launcher_pid;
};

struct sandbox_store_settings {
    const char *state_path;
    bool is_local;
    const struct daemon_settings *caps;
    struct string_list hidden_paths; /* Must outlive the sandbox store. */
};

int sandbox_store_new(struct worker *worker, const struct sandbox_store_settings *settings,
                      struct sandbox_store **ret_sandbox_store, struct error *error);

/* Ends every sandbox's processes without a callback. Accepts NULL. */
void sandbox_store_free(struct sandbox_store *sandbox_store);

/* For a registration. NULL for NULL. */
PbShelf *sandbox_store_describe(const struct sandbox_store *sandbox_store, struct arena *arena);

/* Moves the sandbox's folder here, if it is on another sandbox store of the same state folder. */
void sandbox_store_take_over(const struct sandbox_store *sandbox_store, const char *sandbox_id);

/* Sends HOLD, with the descriptors of enum hold_fd. */
int sandbox_store_order_hold(struct sandbox_store *sandbox_store, const struct order *hold,
                             const int *fds);
