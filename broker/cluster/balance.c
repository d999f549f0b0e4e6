/* Evening out the brokers' backlogs, in proportion to their workers' slots. A broker only ever
 * gives, and from the head of its own fair queue. */
#include <sys/param.h>

#include "base/text.h"
#include "broker/cluster/parts.h"
#include "broker/jobs/queue.h"
#include "broker/jobs/record.h"
#include "broker/pool/pool.h"
#include "broker/pool/worker.h"

#define JOBS_AT_ONCE 500

/* One broker's part of an environment. */
struct load {
    int64_t slots;
    int64_t jobs; /* Running and waiting. */
};

static bool status_serves(const PbWorkerStatus *worker, const char *environment, const char *need)
{
    return text_equal(worker->state, WORKER_READY) &&
           text_equal(worker->environment, environment) && !worker_status_lacks(worker, need);
}

static PbBacklog *backlog_of(const struct peer_broker *peer, const char *environment)
{
    for (size_t i = 0; i < peer->peer_status->n_backlogs; i++)
        if (text_equal(peer->peer_status->backlogs[i]->environment, environment))
            return peer->peer_status->backlogs[i];
    return NULL;
}

static struct load peer_load(const struct peer_broker *peer, const char *environment,
                             const char *need)
{
    const PbBacklog *backlog = backlog_of(peer, environment);
    struct load load = {.jobs = backlog != NULL ? backlog->waiting : 0};

    for (size_t i = 0; backlog != NULL && i < peer->peer_status->n_workers; i++) {
        const PbWorkerStatus *worker = peer->peer_status->workers[i];

        if (status_serves(worker, environment, need)) {
            load.slots += worker->slots;
            load.jobs += worker->jobs;
        }
    }
    return load;
}

static struct load own_load(const struct pool *pool, const struct worker_group *group,
                            const struct queue *queue, const char *need)
{
    struct load load = {.jobs = (int64_t)queue_length(queue)};

    for (const struct worker *worker = pool_first_worker(pool); worker != NULL;
         worker = TAILQ_NEXT(worker, link)) {
        if (worker->group == group && worker_is_ready(worker) && !worker_lacks(worker, need)) {
            load.slots += worker->slots;
            load.jobs += worker->job_count;
        }
    }
    return load;
}

/* Nothing moves for a small difference, since what we know of the other is a little old. */
static int64_t surplus_of(struct load ours, struct load theirs)
{
    bool is_worthwhile =
        theirs.jobs < theirs.slots || ours.jobs * theirs.slots > 2 * theirs.jobs * ours.slots;

    if (theirs.slots == 0 || !is_worthwhile)
        return 0;
    return (ours.jobs * theirs.slots - theirs.jobs * ours.slots) / (ours.slots + theirs.slots);
}

/* The peer whose slots have the least to do. */
static const struct peer_broker *peer_choose(const struct cluster *cluster, const char *environment,
                                             const char *need, struct load *ret_load)
{
    const struct peer_broker *best = NULL;

    for (const struct peer_broker *peer = cluster->peers;
         peer < cluster->peers + cluster->peer_count; peer++) {
        struct load load = peer_load(peer, environment, need);

        if (load.slots > 0 &&
            (best == NULL || load.jobs * ret_load->slots < ret_load->jobs * load.slots)) {
            best = peer;
            *ret_load = load;
        }
    }
    return best;
}

static void queue_share(struct cluster *cluster, const struct worker_group *group,
                        struct queue *queue, const char *need)
{
    struct load theirs = {0};
    const struct peer_broker *peer =
        queue_is_empty(queue) ? NULL : peer_choose(cluster, group->environment, need, &theirs);
    struct job *job;

    if (peer == NULL)
        return;

    int64_t surplus = surplus_of(own_load(cluster->broker->pool, group, queue, need), theirs);
    for (int64_t i = 0; i < MIN(surplus, JOBS_AT_ONCE) && (job = queue_pop(queue)) != NULL; i++) {
        job->phase = PHASE_HELD;
        record_hand_over(job, peer->id);
        ownership_give_up(job);
        backlog_of(peer, group->environment)->waiting++;
    }
}

void balance_backlogs(struct cluster *cluster)
{
    for (const struct worker_group *group = pool_first_group(cluster->broker->pool); group != NULL;
         group = group->next) {
        queue_share(cluster, group, group->queue, NULL);
        for (const struct capability_queue *capability_queue = group->capability_queues;
             capability_queue != NULL; capability_queue = capability_queue->next)
            queue_share(cluster, group, capability_queue->queue, capability_queue->need);
    }
}

void balance_soon(struct cluster *cluster)
{
    if (cluster != NULL && cluster->peer_count > 0)
        event_active(cluster->balancing, EV_TIMEOUT, 0);
}

bool balance_has_taker(const struct cluster *cluster, const char *environment, const char *need)
{
    return cluster != NULL && peer_choose(cluster, environment, need, &(struct load){0}) != NULL;
}

bool balance_has_idle_slot(const struct cluster *cluster, const char *environment, const char *need)
{
    struct load load = {0};

    return cluster != NULL && peer_choose(cluster, environment, need, &load) != NULL &&
           load.jobs < load.slots;
}

const char *balance_choose_home(const struct cluster *cluster, const char *environment,
                                const char *image)
{
    const struct pool *pool = cluster->broker->pool;
    AUTO_FREE char *need = text_is_empty(image) ? NULL : string_format(NEED_IMAGE "%s", image);

    if (pool_has_image(pool, environment, image) &&
        pool_choose_sandbox_store(pool, environment, image, 0) != NULL)
        return cluster->id;
    for (const struct peer_broker *peer = cluster->peers;
         peer < cluster->peers + cluster->peer_count; peer++) {
        for (size_t i = 0; i < peer->peer_status->n_workers; i++) {
            const PbWorkerStatus *worker = peer->peer_status->workers[i];

            if (status_serves(worker, environment, need) &&
                worker->running_sandboxes < worker->max_sandboxes)
                return peer->id;
        }
    }
    return need != NULL ? balance_choose_home(cluster, environment, "") : cluster->id;
}
