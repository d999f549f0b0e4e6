#include "broker/server.h"

#include "authz/config/load.h"
#include "base/text.h"
#include "broker/api/methods.h"
#include "broker/cluster/cluster.h"
#include "broker/core/audit.h"
#include "broker/held/lifecycle.h"
#include "broker/rpc/dispatch.h"
#include "broker/scheduler/recovery.h"
#include "broker/store/tables/tokens.h"

/* The jobs and sandboxes in a shared store arrive with the cluster's heartbeats instead. */
static int state_load(struct broker *broker, struct database *database)
{
    int64_t revision = 0;

    if (database_tokens_load(database, broker->core.authority.tokens, &revision) < 0)
        return -EIO;
    if (database_is_shared(database))
        return 0;
    if (sandbox_table_load(&broker->sandboxes, database) < 0)
        return -EIO;
    return recovery_load(&broker->scheduler, database);
}

/* `url` is PostgreSQL's, or NULL for SQLite. */
static int store_open(struct server *server, const char *url, struct error *error)
{
    struct core *core = &server->broker.core;
    const struct broker_settings *settings = &core->settings;
    const char *place =
        url != NULL ? url : state_folder_database(settings->state_path, core->arena);
    struct database *database = NULL;

    if (url == NULL && !settings->is_private &&
        state_folder_check_local(settings->state_path, error) < 0)
        return -EINVAL;

    int status = database_open(place, settings->is_private, &database, error);
    if (status < 0)
        return status;
    if (state_load(&server->broker, database) < 0) {
        error_set(error, ERROR_STORE_UNUSABLE, url != NULL ? "PostgreSQL" : place,
                  text_is_empty(database_problem(database)) ? "a record is damaged"
                                                            : database_problem(database));
        database_close(database);
        return -EIO;
    }
    status = store_new(core->loop, database, &core->store);
    if (status == 0 && url != NULL)
        status = cluster_join(&server->broker, url, &server->cluster);
    return status < 0 ? error_set(error, ERROR_START_FAILED, "the store", strerror(-status)) : 0;
}

static int server_start(struct server *server, struct error *error)
{
    struct broker *broker = &server->broker;
    struct core *core = &broker->core;
    const char *store = core->authority.policy->config->store;
    const char *url = store_is_url(store) && !core->settings.is_private ? store : NULL;

    if (state_folder_take(core->settings.state_path, &server->lock_fd, &core->spool, error) < 0 ||
        store_open(server, url, error) < 0 || listeners_open(broker, &server->listeners, error) < 0)
        return -EINVAL;
    if (url == NULL) {
        recovery_resume(&broker->scheduler);
        broker_apply_policy(broker);
    }
    broker_apply_tokens(broker);
    sandbox_sweep_start(&broker->sandboxes);
    return 0;
}

int server_new(struct event_base *loop, const struct broker_settings *settings,
               struct server **ret_server, struct error *error)
{
    struct policy *policy = NULL;

    methods_verify();
    if (policy_load(settings->config_path, &policy, error) < 0)
        return -EINVAL;

    struct server *server = memory_new(sizeof(*server));
    server->lock_fd = -1;
    broker_init(&server->broker, loop, settings, policy, methods);
    if (server_start(server, error) < 0) {
        server_free(server);
        return -EINVAL;
    }
    *ret_server = server;
    return 0;
}

void server_free(struct server *server)
{
    if (server == NULL)
        return;

    struct core *core = &server->broker.core;
    core->is_closing = true;
    if (core->store != NULL) {
        store_drain(core->store);
        sandbox_table_flush(&server->broker.sandboxes);
        audit_settle_reads(core->audit);
        audit_flush(core->audit);
        cluster_leave(server->cluster);
        store_drain(core->store);
    }
    calls_drop_all(&server->broker);
    listeners_free(server->listeners);
    cluster_free(server->cluster);
    broker_done(&server->broker);
    fd_release(&server->lock_fd);
    free(server);
}
