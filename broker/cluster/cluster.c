/* Joining and leaving. */
#include "base/text.h"
#include "broker/cluster/parts.h"
#include "broker/held/sandbox_record.h"
#include "broker/store/engine.h"

static int lease_end(struct database *database, void *broker_id)
{
    bool had_lapsed = false;

    return database_broker_renew(database, broker_id, 0, bytes_of("", 0), &had_lapsed);
}

/* If it failed, the lease runs out by itself. */
static void on_lease_ended(void *context, int status)
{
}

static void on_balancing(int fd, short what, void *cluster)
{
    balance_backlogs(cluster);
}

static void on_nudged(void *cluster)
{
    heartbeat_hasten(cluster);
}

int cluster_join(struct broker *broker, const char *url)
{
    struct cluster *cluster = broker->cluster = memory_new(sizeof(*cluster));

    cluster->broker = broker;
    cluster->balancing = timer_new(broker->loop, on_balancing, cluster);
    identifier_new('b', cluster->id);
    TAILQ_INIT(&cluster->awaiting_tokens);
    TAILQ_INIT(&cluster->registrations);
    TAILQ_INIT(&cluster->pausing);
    TAILQ_INIT(&cluster->remotes);
    TAILQ_INIT(&cluster->forwarded_calls);
    spool_clear(&broker->spool);

    int status =
        state_folder_succeed(broker->settings.state_path, cluster->id, &cluster->node_identity);
    if (status == 0)
        status = notifier_new(broker->loop, url, on_nudged, cluster, &cluster->notifier);
    if (status < 0)
        return status;
    /* We hold the folder's lock, so its last broker has gone. */
    if (!text_is_empty(cluster->node_identity.previous_id))
        store_submit(broker->store, &(struct store_operation){lease_end, on_lease_ended,
                                                              cluster->node_identity.previous_id});
    heartbeat_start(cluster);
    store_settle(broker->store);
    return 0;
}

void cluster_leave(struct cluster *cluster)
{
    if (cluster == NULL)
        return;
    loop_forget(&cluster->timer);
    store_submit(cluster->broker->store,
                 &(struct store_operation){lease_end, on_lease_ended, cluster->id});
}

void cluster_free(struct cluster *cluster)
{
    if (cluster == NULL)
        return;
    notifier_free(cluster->notifier);
    loop_forget(&cluster->balancing);
    forwarded_calls_sweep(cluster, true);
    remote_jobs_sweep(cluster, true);
    peer_statuses_clear(cluster);
    free(cluster);
}

const char *cluster_own_id(const struct cluster *cluster)
{
    return cluster != NULL ? cluster->id : "";
}

const char *cluster_embedded_sandbox_store(const struct cluster *cluster)
{
    return cluster != NULL ? cluster->node_identity.sandbox_store_id : SANDBOX_STORE_EMBEDDED;
}
