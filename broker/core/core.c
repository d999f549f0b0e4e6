#include "broker/core/core.h"

#include "authz/identity.h"
#include "base/clock.h"
#include "base/path.h"
#include "broker/core/audit.h"
#include "broker/core/backfill.h"
#include "broker/core/retention.h"

static void event_ignore(void *context, enum coordinator_event event, const char *job_id)
{
}

static const struct coordinator lone_coordinator = {
    .store_kind = "sqlite",
    .broker_id = "",
    .embedded_store_id = SANDBOX_STORE_EMBEDDED,
    .lease_until_ms = INT64_MAX,
    .notify = event_ignore,
};

void core_init(struct core *core, struct event_base *loop, const struct broker_settings *settings,
               struct policy *policy)
{
    *core =
        (struct core){loop, arena_new(), *settings, .spool = {-1}, .coordinator = lone_coordinator};
    core->owner_name = identity_owner_name(core->arena);
    authority_init(&core->authority, loop, policy);
    core->audit = audit_new(core);
    core->retention = retention_new(core);
    core->backfill = backfill_new(core);
}

void core_done(struct core *core)
{
    backfill_free(core->backfill);
    retention_free(core->retention);
    audit_free(core->audit);
    store_free(core->store);
    authority_done(&core->authority);
    fd_release(&core->spool.folder_fd);
    arena_free(core->arena);
}

bool core_has_disk_room(const struct core *core, uint64_t bytes)
{
    return core->settings.is_private || spool_room(&core->spool) >= bytes;
}

char *core_config_path(const struct core *core, const char *given, struct arena *arena)
{
    const char *config = path_absolute(core->settings.config_path, NULL, arena);

    return path_absolute(given, path_folder(config, arena), arena);
}

void core_notify(const struct core *core, enum coordinator_event event, const char *job_id)
{
    core->coordinator.notify(core->coordinator.context, event, job_id);
}

bool core_has_lease(const struct core *core)
{
    return clock_steady_ms() < core->coordinator.lease_until_ms;
}
