/* shelf.h: where a worker keeps its held sandboxes.
 *
 *     STATE/held/NAME/shelf             the layout's version and the shelf's id; its worker locks
 * it STATE/held/NAME/ID/home           a sandbox's files, as in home.h
 *     STATE/held/NAME/ID/checkpoints
 *
 * NAME is "local" for the worker of 'sandgate serve'. Any other takes the first free number, so one
 * that is restarted finds its shelf again.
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

/* Sends HOLD, with its two descriptors. */
int shelf_order_hold(struct shelf *shelf, const struct order *hold, const int *fds);
