/* shelf.h: where a worker keeps its held sandboxes.
 *
 *     STATE/held/NAME/shelf             as in shelf_file.h; its worker locks it
 *     STATE/held/NAME/ID/home           a sandbox's files, as in home.h
 *     STATE/held/NAME/ID/checkpoints
 *     STATE/held/NAME/ID/usage          as in launcher/disk/quota.h
 *     STATE/held/NAME/ID/monitor.sock   while it runs, as in launcher/held/monitor_link.h
 *
 * NAME is "local" for the worker of 'sandgate serve'. Any other takes the first free number, so one
 * that is restarted finds its shelf again.
 *
 * A shelf that no worker has locked is vacant. The broker may give its sandboxes to another worker
 * on the same state folder, which then moves them to its own shelf.
 */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "base/identifier.h"
#include "base/index.h"
#include "base/words.h"
#include "proto/daemon_options.h"
#include "workers/launcher/protocol.h"

struct shelf {
    struct worker *worker;
    struct arena *arena;
    const char *path; /* Canonical. */
    char id[IDENTIFIER_SIZE];
    int lock_fd;
    struct vacancies *vacancies;
    struct daemon_settings caps;
    struct words hidden_paths;

    TAILQ_HEAD(, berth) berths; /* The sandboxes that are running or have work. */
    struct index by_id;

    /* The launcher that starts keepers, once one has been needed. */
    int holder_fd;
    pid_t holder_pid;
};

struct shelf_settings {
    const char *state_path;
    bool is_local;
    const struct daemon_settings *caps;
    struct words hidden_paths; /* Must outlive the shelf. */
};

int shelf_new(struct worker *worker, const struct shelf_settings *settings,
              struct shelf **ret_shelf, struct error *error);

/* Ends every sandbox's processes without a callback. Accepts NULL. */
void shelf_free(struct shelf *shelf);

/* For a registration. NULL for NULL. */
PbShelf *shelf_describe(const struct shelf *shelf, struct arena *arena);

/* Moves the sandbox's folder here, if it is on another shelf of the same state folder. */
void shelf_take_over(const struct shelf *shelf, const char *sandbox_id);

/* Sends HOLD, with the descriptors of enum hold_fd. */
int shelf_order_hold(struct shelf *shelf, const struct order *hold, const int *fds);
