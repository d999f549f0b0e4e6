#include "broker/cluster/cluster.h"

#include "base/text.h"
#include "broker/cluster/private.h"
#include "broker/rpc/call_job.h"

static void job_keep_if_spooled(struct cluster *cluster, struct job *job)
{
    /* The files in the spool are only a cache, and are removed with the remote job. */
    if (job->is_spooled)
        remote_job_add(cluster, job);
}

static void on_event(void *context, enum coordinator_event event, const char *job_id)
{
    struct cluster *cluster = context;

    switch (event) {
    case EVENT_JOB_QUEUED:
        if (cluster->peers->count > 0)
            event_active(cluster->balancing, EV_TIMEOUT, 0);
        break;
    case EVENT_JOB_WRITTEN:
        if (cluster->peers->count > 0)
            store_notify(cluster->core->store, cluster->notifier);
        break;
    case EVENT_JOB_FINISHED:
        job_keep_if_spooled(cluster, registry_find(&cluster->scheduler->registry, job_id));
        break;
    case EVENT_JOB_ABANDONED:
        forwarding_send_abandoned(cluster, job_id);
        break;
    case EVENT_WORKERS_CHANGED:
        heartbeat_announce(cluster);
        break;
    case EVENT_WRITE_IN_DOUBT:
        heartbeat_mark_in_doubt(cluster);
        break;
    }
}

static bool has_taken_over(const struct worker *worker)
{
    return worker != NULL;
}

static void on_hang_up(void *context, uint64_t connection)
{
    const struct cluster *cluster = context;
    const struct remote_job *remote;

    TAILQ_FOREACH (remote, &cluster->remote_jobs, link)
        if (remote->job->attachment == connection)
            job_reattach(cluster->broker, remote->job);
}

static int lease_end(struct database *database, void *broker_id)
{
    bool had_expired = false;

    return database_broker_renew(database, broker_id, 0, bytes_of("", 0), &had_expired);
}

/* If the write failed, the lease runs out by itself. */
static void on_lease_ended(void *context, int status)
{
}

static void on_balancing(int fd, short what, void *cluster)
{
    balance_backlogs(cluster);
}

static void on_notified(void *cluster)
{
    heartbeat_schedule_now(cluster);
}

static struct cluster *cluster_new(struct broker *broker)
{
    struct cluster *cluster = memory_new(sizeof(*cluster));

    *cluster =
        (struct cluster){broker, &broker->core, &broker->scheduler, &broker->scheduler.pool.peers};
    cluster->balancing = timer_new(broker->core.loop, on_balancing, cluster);
    identifier_new('b', cluster->id);
    TAILQ_INIT(&cluster->awaiting_tokens);
    TAILQ_INIT(&cluster->registrations);
    TAILQ_INIT(&cluster->pausing);
    TAILQ_INIT(&cluster->remote_jobs);
    TAILQ_INIT(&cluster->sent_calls);

    broker->core.spool.is_cache = true;
    broker->core.coordinator = (struct coordinator){
        .store_kind = "postgresql",
        .broker_id = cluster->id,
        .embedded_store_id = cluster->node_identity.sandbox_store_id,
        .notify = on_event,
        .context = cluster,
    };
    broker->router = (struct router){
        .route = routing_route,
        .find_job = remote_job_find_for_call,
        .forward = routing_forward,
        .take_over = ownership_take_over,
        .has_taken_over = has_taken_over,
        .publish_tokens = heartbeat_publish_tokens,
        .hang_up = on_hang_up,
        .context = cluster,
    };
    return cluster;
}

int cluster_join(struct broker *broker, const char *url, struct cluster **ret_cluster)
{
    struct cluster *cluster = *ret_cluster = cluster_new(broker);
    struct core *core = cluster->core;

    spool_clear(&core->spool);
    int status =
        state_folder_succeed(core->settings.state_path, cluster->id, &cluster->node_identity);
    if (status == 0)
        status = notifier_new(core->loop, url, on_notified, cluster, &cluster->notifier);
    if (status < 0)
        return status;
    /* We hold the state folder's lock, so the broker that used it before has gone. */
    if (!text_is_empty(cluster->node_identity.previous_id))
        store_submit(core->store, &(struct store_operation){lease_end, on_lease_ended,
                                                            cluster->node_identity.previous_id});
    heartbeat_start(cluster);
    store_drain(core->store);
    return 0;
}

void cluster_leave(struct cluster *cluster)
{
    if (cluster == NULL)
        return;
    loop_forget(&cluster->timer);
    store_submit(cluster->core->store,
                 &(struct store_operation){lease_end, on_lease_ended, cluster->id});
}

void cluster_free(struct cluster *cluster)
{
    if (cluster == NULL)
        return;
    notifier_free(cluster->notifier);
    loop_forget(&cluster->balancing);
    index_clear(&cluster->sent_calls_by_number, NULL);
    remote_jobs_sweep(cluster, true);
    free(cluster);
}
