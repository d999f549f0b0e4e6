/* core.h: The core holds the services that every layer of the broker uses: the event loop, the
 * policy, the store and the audit log. It knows nothing about jobs, workers or calls. */
#pragma once
#include "authz/authority.h"
#include "broker/core/coordinator.h"
#include "broker/core/counters.h"
#include "broker/store/files/spool.h"
#include "broker/store/store.h"

/* Its strings must outlive the broker. */
struct broker_settings {
    const char *config_path; /* NULL for the built-in policy. */
    const char *state_path;
    /* The state folder that the user named. A private broker uses a temporary one instead. */
    const char *named_state_path;
    /* A private broker serves one command. It has no network listener, and keeps nothing. */
    bool is_private;
    bool holds_sandboxes; /* A private broker may hold sandboxes, which end with it. */
    bool serves_e2b; /* It serves E2B's API even if the configuration names no address for that. */
};

struct core {
    struct event_base *loop;
    struct arena *arena;
    struct broker_settings settings;
    struct authority authority;
    const char *owner_name; /* The name of the user who runs the broker. */

    struct store *store; /* NULL until the database has been opened and read. */
    struct spool spool;
    struct audit *audit;
    struct retention *retention;
    struct backfill *backfill;
    struct counters counters;
    struct coordinator coordinator;
    bool is_closing;
};

/* Takes the policy. The core starts with no store, and with a lone broker's coordinator. */
void core_init(struct core *core, struct event_base *loop, const struct broker_settings *settings,
               struct policy *policy);

/* Flush the audit log and drain the store first. */
void core_done(struct core *core);

static inline const struct bounds *core_bounds(const struct core *core)
{
    return &core->authority.policy->bounds;
}

/* Returns the registry that images are stored in, or "" if they stay on their workers' hosts. A
 * private broker has none, because it could not remember what it had stored. */
static inline const char *core_image_registry(const struct core *core)
{
    return core->settings.is_private ? "" : core->authority.policy->image_registry;
}

/* Whether the state folder's disk has that much free space. A private broker keeps no reserve. */
bool core_has_disk_room(const struct core *core, uint64_t bytes);

/* Resolves a path from the configuration against the folder of the configuration file. */
char *core_config_path(const struct core *core, const char *given, struct arena *arena);

void core_notify(const struct core *core, enum coordinator_event event, const char *job_id);

/* Whether this broker is sure that it still owns its jobs. If not, it must not renew any worker's
 * lease. */
bool core_has_lease(const struct core *core);
