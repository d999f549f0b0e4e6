#include "broker/broker.h"

#include "authz/identity.h"
#include "base/text.h"
#include "broker/audit.h"
#include "broker/call.h"
#include "broker/cluster/cluster.h"
#include "broker/held/sandbox_lifecycle.h"
#include "broker/held/sandbox_record.h"
#include "broker/jobs/accounts.h"
#include "broker/jobs/reauthorization.h"
#include "broker/jobs/recovery.h"
#include "broker/jobs/registry.h"
#include "broker/listeners/listeners.h"
#include "broker/methods.h"
#include "broker/pool/pool.h"
#include "broker/state_folder.h"
#include "broker/store/engine.h"
#include "broker/store/retention.h"
#include "broker/watch/meter.h"
#include "proto/locations.h"

/* What a shared store holds comes with the cluster's heartbeats instead. */
static int memory_load(struct broker *broker, struct database *database)
{
    int64_t revision = 0;

    if (database_tokens_load(database, broker->authority.keyring, &revision) < 0)
        return -EIO;
    if (database_is_shared(database))
        return 0;
    return sandbox_table_load(broker, database) < 0 ? -EIO : recovery_load(broker, database);
}

static int store_open(struct broker *broker, const char *url, struct error *error)
{
    const struct broker_settings *settings = &broker->settings;
    const char *place =
        url != NULL ? url : state_folder_database(settings->state_path, broker->arena);
    struct database *database = NULL;

    if (url == NULL && !settings->is_private &&
        state_folder_check_local(settings->state_path, error) < 0)
        return -EINVAL;

    int status = database_open(place, settings->is_private, &database, error);
    if (status < 0)
        return status;
    if (memory_load(broker, database) < 0) {
        error_set(error, ERROR_STORE_UNUSABLE, url != NULL ? "PostgreSQL" : place,
                  text_is_empty(database_problem(database)) ? "a record is damaged"
                                                            : database_problem(database));
        database_close(database);
        return -EIO;
    }
    status = store_new(broker->loop, database, &broker->store);
    if (status == 0 && url != NULL)
        status = cluster_join(broker, url);
    return status < 0 ? error_set(error, ERROR_START_FAILED, "the store", strerror(-status)) : 0;
}

static int broker_start(struct broker *broker, const struct broker_settings *settings,
                        struct error *error)
{
    struct policy *policy = NULL;

    methods_verify();
    if (policy_load(settings->config_path, &policy, error) < 0)
        return -EINVAL;
    authority_init(&broker->authority, broker->loop, policy);
    broker->retention = retention_new(broker);

    const char *store = policy->config->store;
    if (state_folder_take(settings->state_path, &broker->lock_fd, &broker->spool, error) < 0 ||
        store_open(broker, store_is_url(store) && !settings->is_private ? store : NULL, error) <
            0 ||
        listeners_open(broker, &broker->listeners, error) < 0)
        return -EINVAL;
    if (broker->cluster == NULL)
        recovery_resume(broker);
    reauthorize_tokens(broker->reauthorization);
    sandbox_lifecycle_start(broker);
    return 0;
}

int broker_new(struct event_base *loop, const struct broker_settings *settings,
               struct broker **ret_broker, struct error *error)
{
    struct arena *arena = arena_new();
    struct broker *broker = arena_take(arena, sizeof(*broker));

    broker->arena = arena;
    broker->loop = loop;
    broker->lock_fd = -1;
    broker->spool.folder_fd = -1;
    broker->owner_name = identity_owner_name(arena);
    broker->settings = *settings;
    broker->audit = audit_new(broker);
    broker->accounts = accounts_new(loop);
    broker->reauthorization = reauthorization_new(broker);
    broker->pool = pool_new(broker);
    broker->meter = meter_new(broker);
    sandbox_table_init(broker);
    TAILQ_INIT(&broker->calls);
    TAILQ_INIT(&broker->congested);
    TAILQ_INIT(&broker->registry.all);

    int status = broker_start(broker, settings, error);
    if (status < 0) {
        broker_free(broker);
        return status;
    }
    *ret_broker = broker;
    return 0;
}

bool broker_is_ready(const struct broker *broker)
{
    return !broker->is_draining && store_is_working(broker->store) &&
           cluster_is_sound(broker->cluster) &&
           spool_room(&broker->spool) >= broker->authority.policy->bounds.reserve_bytes;
}

void broker_free(struct broker *broker)
{
    if (broker == NULL)
        return;
    broker->is_closing = true;
    if (broker->store != NULL) {
        store_settle(broker->store);
        sandbox_lifecycle_flush(broker);
        audit_flush(broker->audit);
        cluster_leave(broker->cluster);
        store_settle(broker->store);
    }
    calls_drop_all(broker);
    listeners_free(broker->listeners);
    pool_free(broker->pool);
    reauthorization_free(broker->reauthorization);
    registry_clear(broker);
    cluster_free(broker->cluster);
    meter_free(broker->meter);
    sandbox_table_clear(broker);
    accounts_free(broker->accounts);

    retention_free(broker->retention);
    audit_free(broker->audit);
    store_free(broker->store);
    authority_done(&broker->authority);
    fd_release(&broker->spool.folder_fd);
    fd_release(&broker->lock_fd);
    arena_free(broker->arena);
}
