/* At each heartbeat, a broker publishes its own status and reads the statuses of its peers. */
#include "base/clock.h"
#include "broker/cluster/private.h"
#include "broker/job/queue.h"
#include "broker/scheduler/attachment.h"

/* For owners beyond this many, each broker applies quotas to its own jobs alone. */
#define USAGES_MAX 10000

static void usages_add(PbPeerStatus *peer_status, struct accounts *accounts, struct arena *arena)
{
    for (const struct account *account = accounts_first(accounts);
         account != NULL && peer_status->n_usages < USAGES_MAX; account = TAILQ_NEXT(account, link))
        ARENA_APPEND(arena, peer_status->usages, peer_status->n_usages,
                     account_describe(account, clock_steady_ms(), arena));
}

static void backlogs_add(PbPeerStatus *peer_status, const struct pool *pool, struct arena *arena)
{
    for (struct worker_group *group = pool->groups; group != NULL; group = group->next) {
        PbBacklog *backlog = pb_backlog_new(arena);

        backlog->environment = group->environment;
        backlog->waiting = (uint32_t)queue_length(group->queue);
        for (const struct capability_queue *capability_queue = group->capability_queues;
             capability_queue != NULL; capability_queue = capability_queue->next)
            backlog->waiting += (uint32_t)queue_length(capability_queue->queue);
        ARENA_APPEND(arena, peer_status->backlogs, peer_status->n_backlogs, backlog);
    }
}

Bytes peer_status_write(struct cluster *cluster, struct arena *arena)
{
    AUTO_ARENA struct arena *scratch = arena_new();
    const struct scheduler *scheduler = cluster->scheduler;
    PbPeerStatus *status = pb_peer_status_new(scratch);
    const struct remote_job *remote;

    status->broker = broker_describe(cluster->broker, scratch);
    status->token_revision = (uint64_t)cluster->token_revision;
    if (cluster->peers->count == 0)
        return message_pack(arena, status);

    pool_describe(&scheduler->pool, scratch, &status->workers, &status->n_workers);
    backlogs_add(status, &scheduler->pool, scratch);
    usages_add(status, scheduler->registry.accounts, scratch);
    TAILQ_FOREACH (remote, &cluster->remote_jobs, link) {
        struct job *job = remote->job;

        if (job_is_remote(job) && job->metadata->attached && job->attachment != 0)
            ARENA_APPEND(scratch, status->attached_ids, status->n_attached_ids, job->id);
    }
    return message_pack(arena, status);
}

static void attachments_confirm(struct cluster *cluster, const PbPeerStatus *status)
{
    for (size_t i = 0; i < status->n_attached_ids; i++) {
        struct job *job = registry_find(&cluster->scheduler->registry, status->attached_ids[i]);

        if (job != NULL)
            attachment_confirm(job);
    }
}

void peer_statuses_read(struct cluster *cluster, const struct peer_status_row *rows, size_t count)
{
    /* While it had no peers, this broker left its workers and queues out of its status. */
    if (cluster->peers->count == 0 && count > 0)
        heartbeat_announce(cluster);
    peers_clear(cluster->peers);
    for (size_t i = 0; i < count; i++) {
        const PbPeerStatus *status = peers_add(cluster->peers, rows[i].id, rows[i].peer_status);

        if (status != NULL)
            attachments_confirm(cluster, status);
    }
}
