/* Joining and leaving. */
#include "base/text.h"
#include "broker/cluster/parts.h"
#include "broker/held/tenancy.h"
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
    beat_hasten(cluster);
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
    TAILQ_INIT(&cluster->mirrors);
    TAILQ_INIT(&cluster->hops);
    spool_clear(&broker->spool);

    int status = state_folder_succeed(broker->settings.state_path, cluster->id, &cluster->lineage);
    if (status == 0)
        status = hints_new(broker->loop, url, on_nudged, cluster, &cluster->hints);
    if (status < 0)
        return status;
    /* We hold the folder's lock, so its last broker has gone. */
    if (!text_is_empty(cluster->lineage.previous_id))
        store_submit(broker->store,
                     &(struct errand){lease_end, on_lease_ended, cluster->lineage.previous_id});
    beat_start(cluster);
    store_settle(broker->store);
    return 0;
}

void cluster_leave(struct cluster *cluster)
{
    if (cluster == NULL)
        return;
    loop_forget(&cluster->timer);
    store_submit(cluster->broker->store, &(struct errand){lease_end, on_lease_ended, cluster->id});
}

void cluster_free(struct cluster *cluster)
{
    if (cluster == NULL)
        return;
    hints_free(cluster->hints);
    loop_forget(&cluster->balancing);
    hops_sweep(cluster, true);
    mirrors_sweep(cluster, true);
    bulletins_clear(cluster);
    free(cluster);
}

const char *cluster_own_id(const struct cluster *cluster)
{
    return cluster != NULL ? cluster->id : "";
}

const char *cluster_embedded_shelf(const struct cluster *cluster)
{
    return cluster != NULL ? cluster->lineage.shelf_id : SHELF_EMBEDDED;
}
