/* Evens out the brokers' queues, in proportion to their workers' slots. A broker only gives jobs
 * away and never takes them. It gives those that its own queue would run next. */
#include <sys/param.h>

#include "base/text.h"
#include "broker/cluster/private.h"
#include "broker/job/queue.h"
#include "broker/job/record.h"
#include "broker/pool/matching.h"

#define JOBS_AT_ONCE 500

static struct load own_load(const struct worker_group *group, const struct queue *queue,
                            const char *need)
{
    struct load load = {.jobs = (int64_t)queue_length(queue)};
    const struct worker *worker;

    TAILQ_FOREACH (worker, &group->pool->workers, link) {
        if (worker->group == group && worker_is_ready(worker) && !worker_lacks(worker, need)) {
            load.slots += worker->slots;
            load.jobs += worker->job_count;
        }
    }
    return load;
}

/* Returns how many jobs to give to the other broker. A small difference moves none, because our
 * figures for the other broker are slightly out of date. */
static int64_t surplus_of(struct load ours, struct load theirs)
{
    bool is_worthwhile =
        theirs.jobs < theirs.slots || ours.jobs * theirs.slots > 2 * theirs.jobs * ours.slots;

    if (theirs.slots == 0 || !is_worthwhile)
        return 0;
    return (ours.jobs * theirs.slots - theirs.jobs * ours.slots) / (ours.slots + theirs.slots);
}

static void queue_share(struct cluster *cluster, const struct worker_group *group,
                        struct queue *queue, const char *need)
{
    struct load theirs = {0};
    const struct peer *peer =
        queue_is_empty(queue)
            ? NULL
            : peers_least_loaded(cluster->peers, group->environment, need, &theirs);
    struct job *job;

    if (peer == NULL)
        return;

    int64_t count = MIN(surplus_of(own_load(group, queue, need), theirs), JOBS_AT_ONCE);
    while (count-- > 0 && (job = queue_pop(queue, matching_is_within_quota)) != NULL) {
        job_set_phase(job, PHASE_BLOCKED);
        record_hand_over(job, peer->id);
        ownership_give_up(cluster, job);
        peer_backlog(peer, group->environment)->waiting++;
    }
}

struct hand_over {
    struct arena *arena;
    struct cluster *cluster;
    const char *sandbox_store;
    const char *recipient;
};

static int hand_over_write(struct database *database, void *context)
{
    const struct hand_over *hand_over = context;

    return database_sandboxes_hand_over(database, hand_over->cluster->id, hand_over->sandbox_store,
                                        hand_over->recipient);
}

static void on_handed_over(void *context, int status)
{
    struct hand_over *hand_over = context;

    heartbeat_mark_in_doubt(hand_over->cluster);
    arena_free(hand_over->arena);
}

void balance_moving_sandboxes(struct cluster *cluster)
{
    const struct sandbox *sandbox;
    const struct peer *peer = NULL;

    TAILQ_FOREACH (sandbox, &cluster->broker->sandboxes.all, link)
        if (sandbox->job_count > 0 &&
            text_equal(sandbox->record->sandbox_store_id, SANDBOX_STORE_REGISTRY) &&
            (peer = peers_find_sandbox_room(cluster->peers, sandbox->record->environment, NULL)) !=
                NULL)
            break;
    if (peer == NULL)
        return;

    struct arena *arena = arena_new();
    struct hand_over hand_over = {
        arena, cluster,
        sandbox_store_name(sandbox->record->environment, SANDBOX_STORE_REGISTRY, arena),
        arena_string(arena, peer->id)};
    store_submit(cluster->core->store,
                 &(struct store_operation){hand_over_write, on_handed_over,
                                           arena_copy(arena, &hand_over, sizeof(hand_over))});
}

void balance_backlogs(struct cluster *cluster)
{
    for (const struct worker_group *group = cluster->scheduler->pool.groups; group != NULL;
         group = group->next) {
        queue_share(cluster, group, group->queue, NULL);
        for (const struct capability_queue *capability_queue = group->capability_queues;
             capability_queue != NULL; capability_queue = capability_queue->next)
            queue_share(cluster, group, capability_queue->queue, capability_queue->need);
    }
}

const char *balance_choose_broker(const struct cluster *cluster, const char *environment,
                                  const char *image, bool needs_gvisor)
{
    const struct pool *pool = &cluster->scheduler->pool;
    AUTO_FREE char *need =
        string_format("%s%s%s", needs_gvisor ? NEED_GVISOR : "",
                      text_is_empty(image) ? "" : NEED_IMAGE, text_or_empty(image));

    if (pool_has_image(pool, environment, image) &&
        pool_choose_sandbox_store(pool, environment, (struct image_need){image, NULL, needs_gvisor},
                                  0) != NULL)
        return cluster->id;

    const struct peer *peer = peers_find_sandbox_room(cluster->peers, environment, need);
    if (peer != NULL)
        return peer->id;
    return !text_is_empty(image) ? balance_choose_broker(cluster, environment, "", needs_gvisor)
                                 : cluster->id;
}
