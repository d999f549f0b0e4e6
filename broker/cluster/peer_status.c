/* What each broker says of itself, and the others read at every heartbeat. */
#include "base/clock.h"
#include "base/text.h"
#include "broker/cluster/parts.h"
#include "broker/jobs/accounts.h"
#include "broker/jobs/attachment.h"
#include "broker/jobs/queue.h"
#include "broker/jobs/registry.h"
#include "broker/pool/pool.h"
#include "broker/watch/meter.h"

/* Quotas of further owners hold at each broker alone. */
#define USAGES_MAX 10000

static bool policy_has_quotas(const struct policy *policy)
{
    const PbAuthorization *authorization = policy->config->authorization;

    for (size_t i = 0; i < authorization->n_roles; i++)
        if (authorization->roles[i]->value != NULL && authorization->roles[i]->value->quota != NULL)
            return true;
    return false;
}

static void usages_add(PbPeerStatus *peer_status, struct accounts *accounts, struct arena *arena)
{
    for (const struct account *account = accounts_first(accounts);
         account != NULL && peer_status->n_usages < USAGES_MAX;
         account = TAILQ_NEXT(account, link)) {
        PbOwnerUsage *usage = pb_owner_usage_new(arena);

        usage->owner = account->owner;
        usage->queued = (uint32_t)account->queued;
        usage->running = (uint32_t)account->running;
        usage->sandboxes = (uint32_t)account->sandboxes;
        usage->started_this_minute =
            (uint32_t)accounts_usage(accounts, account->owner, clock_steady_ms())
                .started_this_minute;
        ARENA_APPEND(arena, peer_status->usages, peer_status->n_usages, usage);
    }
}

static void backlogs_add(PbPeerStatus *peer_status, const struct pool *pool, struct arena *arena)
{
    for (struct worker_group *group = pool_first_group(pool); group != NULL; group = group->next) {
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
    const struct broker *broker = cluster->broker;
    PbPeerStatus *peer_status = pb_peer_status_new(scratch);

    struct job *job;

    peer_status->broker = meter_describe_broker(broker, scratch);
    peer_status->token_revision = (uint64_t)cluster->token_revision;
    if (cluster->peer_count == 0)
        return message_pack(arena, peer_status);

    pool_describe(broker->pool, scratch, &peer_status->workers, &peer_status->n_workers);
    backlogs_add(peer_status, broker->pool, scratch);
    if (policy_has_quotas(broker->authority.policy))
        usages_add(peer_status, broker->accounts, scratch);
    TAILQ_FOREACH (job, &cluster->remotes, registry_link)
        if (job_is_elsewhere(job) && job->metadata->attached && job->attachment != 0)
            ARENA_APPEND(scratch, peer_status->tethered_ids, peer_status->n_tethered_ids, job->id);
    return message_pack(arena, peer_status);
}

static void usage_count(struct cluster *cluster, const PbOwnerUsage *usage)
{
    PbOwnerUsage *total = index_find(&cluster->usages, usage->owner);

    if (total == NULL) {
        total = pb_owner_usage_new(cluster->peers_arena);
        index_add(&cluster->usages, usage->owner, total);
    }
    total->queued += usage->queued;
    total->running += usage->running;
    total->sandboxes += usage->sandboxes;
    total->started_this_minute += usage->started_this_minute;
}

static void peer_status_apply(struct cluster *cluster, const struct peer_broker *peer)
{
    const PbPeerStatus *peer_status = peer->peer_status;

    for (size_t i = 0; i < peer_status->n_workers; i++)
        peer_status->workers[i]->broker_id = (char *)peer->id;
    for (size_t i = 0; i < peer_status->n_usages; i++)
        usage_count(cluster, peer_status->usages[i]);
    for (size_t i = 0; i < peer_status->n_tethered_ids; i++) {
        struct job *job = registry_find(cluster->broker, peer_status->tethered_ids[i]);

        if (job != NULL)
            attachment_confirm(job);
    }
}

void peer_statuses_clear(struct cluster *cluster)
{
    index_clear(&cluster->usages, NULL);
    arena_free(TAKE_POINTER(cluster->peers_arena));
    cluster->peers = NULL;
    cluster->peer_count = 0;
}

void peer_statuses_read(struct cluster *cluster, const struct peer_status_row *rows, size_t count)
{
    /* A broker that was alone has said little. */
    if (cluster->peer_count == 0 && count > 0)
        cluster_announce(cluster);
    peer_statuses_clear(cluster);
    cluster->peers_arena = arena_new();
    for (size_t i = 0; i < count; i++) {
        struct peer_broker peer = {
            arena_string(cluster->peers_arena, rows[i].id),
            message_unpack(cluster->peers_arena, PB_PEER_STATUS, rows[i].peer_status)};

        if (peer.peer_status == NULL || peer.peer_status->broker == NULL)
            continue;
        ARENA_APPEND(cluster->peers_arena, cluster->peers, cluster->peer_count, peer);
        peer_status_apply(cluster, &peer);
    }
}

struct peer_broker *peer_find(const struct cluster *cluster, const char *id)
{
    for (size_t i = 0; i < cluster->peer_count; i++)
        if (text_equal(cluster->peers[i].id, id))
            return &cluster->peers[i];
    return NULL;
}

size_t cluster_peers(const struct cluster *cluster, const struct peer_broker **ret_peers)
{
    *ret_peers = cluster != NULL ? cluster->peers : NULL;
    return cluster != NULL ? cluster->peer_count : 0;
}

const PbOwnerUsage *cluster_usage_elsewhere(const struct cluster *cluster, const char *owner)
{
    return cluster != NULL ? index_find(&cluster->usages, owner) : NULL;
}
