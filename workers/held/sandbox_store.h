/* sandbox_store.h: A sandbox store is the folder in which a worker keeps its held sandboxes.
 *
 *     STATE/held/NAME/shelf   holds the store's id (see sandbox_store_file.h); its worker locks it
 *     STATE/held/NAME/ID/     one sandbox's folder, which the isolation back end fills
 *
 * NAME is "local" for the worker of 'sandgate serve'. Any other worker locks the first unused
 * number, so a worker that is restarted finds its store again.
 *
 * A store that no worker has locked is vacant. The broker may give its sandboxes to another worker
 * on the same state folder, which then moves them to its own store. */
#pragma once
#include "base/identifier.h"
#include "workers/egress/proxy.h"
#include "workers/held/unlocked_stores.h"
#include "workers/isolation/isolation.h"
#include "workers/profile/resolved_profile.h"

/* In the folder of a sandbox that has moved here, this file names the manifest that it came from.
 */
#define SANDBOX_ORIGIN_NAME "origin"

/* A folder whose id starts with this is only waiting to be removed. */
#define SANDBOX_DISCARDED_PREFIX "s_discarded_"

/* Everything that these point to must outlive the store. */
struct sandbox_store_settings {
    struct event_base *loop;
    struct isolation *isolation; /* Its back end must be able to hold sandboxes. */
    struct proxies *proxies;
    struct host_policy *host_policy;
    const char *state_path;
    bool is_local;
    uint32_t count_max;
    uint32_t memory_max_mib;
    void (*on_changed)(void *context); /* The set of vacant stores has changed. */
    void *context;
};

struct sandbox_store {
    struct sandbox_store_settings settings;
    const struct held_backend *backend;
    struct arena *arena;
    const char *path; /* Canonical. */
    char id[IDENTIFIER_SIZE];
    int lock_fd;
    struct unlocked_stores *unlocked_stores;

    TAILQ_HEAD(, held_sandbox) sandboxes; /* Those that are running or have work. */
    struct index by_id;
};

int sandbox_store_new(const struct sandbox_store_settings *settings,
                      struct sandbox_store **ret_store, struct error *error);

/* Ends every sandbox's processes without a callback. Accepts NULL. */
void sandbox_store_free(struct sandbox_store *store);

/* Describes the store for a registration. Returns NULL if `store` is NULL. */
PbShelf *sandbox_store_describe(const struct sandbox_store *store, struct arena *arena);

/* Adds what each running sandbox uses to a heartbeat. Accepts a NULL store. */
void sandbox_store_add_footprints(const struct sandbox_store *store, PbHeartbeatRequest *request,
                                  struct arena *arena);

/* Moves the sandbox's folder here, if it is in another store of the same state folder. */
void sandbox_store_take_over(const struct sandbox_store *store, const char *sandbox_id);

/* Whether the id is safe to use as a folder's name. */
bool sandbox_id_is_valid(const char *id);
