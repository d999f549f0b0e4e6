#include "broker/pool/matching.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "broker/cluster/cluster.h"
#include "broker/jobs/queue.h"

#define LACKS_MAX 64
#define LACK_REMEMBERED_MS 300000

/* Its image; or else "LANGUAGE in PROFILE"; or NULL if it needs no language, or brings its own
 * runtime. */
static const char *need_of(const struct job *job, char need[NEED_SIZE])
{
    const char *image =
        job->grant != NULL ? grant_terms(job->grant)->image : job->ticket->needs->image;

    if (!text_is_empty(image)) {
        snprintf(need, NEED_SIZE, NEED_IMAGE "%s", image);
        return need;
    }
    if (text_is_empty(job->ticket->language) || job->ticket->needs->has_shortcuts)
        return NULL;
    snprintf(need, NEED_SIZE, "%s in %s", job->ticket->language, job->ticket->needs->profile);
    return need;
}

static bool need_can_be_met(const struct broker *broker, const struct crew *crew, const char *need)
{
    for (const struct worker *worker = pool_first_worker(broker->pool); worker != NULL;
         worker = TAILQ_NEXT(worker, link))
        if (worker->crew == crew && worker_is_ready(worker) && !worker_lacks(worker, need))
            return true;
    return balance_has_taker(broker->cluster, crew->environment, need);
}

/* A job waits for an idle slot at another broker, rather than take turns with long jobs here. */
static bool worker_is_best_choice(const struct broker *broker, const struct worker *worker,
                                  const char *need)
{
    return worker_has_idle_slot(worker) ||
           !balance_has_idle_slot(broker->cluster, worker->crew->environment, need);
}

static struct worker *worker_for_need(const struct broker *broker, const struct crew *crew,
                                      const char *need)
{
    struct worker *first = pool_free_worker(broker->pool, crew);

    for (struct worker *worker = first; worker != NULL; worker = TAILQ_NEXT(worker, free_link))
        if (!worker_lacks(worker, need))
            return worker_is_best_choice(broker, worker, need) ? worker : NULL;
    return first == NULL || need_can_be_met(broker, crew, need) ? NULL : first;
}

struct worker *matching_find_worker(const struct job *job)
{
    char need[NEED_SIZE];

    return worker_for_need(job->broker, job->crew, need_of(job, need));
}

static struct queue *siding_obtain(struct crew *crew, const char *need)
{
    struct siding *siding = crew->sidings;

    while (siding != NULL && !text_equal(siding->need, need))
        siding = siding->next;
    if (siding == NULL) {
        siding = memory_new(sizeof(*siding));
        siding->queue = queue_new();
        text_copy(siding->need, sizeof(siding->need), need);
        siding->next = TAKE(crew->sidings, siding);
    }
    return siding->queue;
}

static struct job *queue_take(struct broker *broker, struct crew *crew, struct worker **ret_worker)
{
    char need[NEED_SIZE];
    struct job *job;

    while (pool_free_worker(broker->pool, crew) != NULL && (job = queue_pop(crew->queue)) != NULL) {
        *ret_worker = matching_find_worker(job);
        if (*ret_worker != NULL)
            return job;
        queue_push(siding_obtain(crew, text_or_empty(need_of(job, need))), job);
        balance_soon(broker->cluster);
    }
    return NULL;
}

/* The siding that gives a job goes to the back. */
static struct job *sidings_take(struct broker *broker, struct crew *crew,
                                struct worker **ret_worker)
{
    for (struct siding **at = &crew->sidings; *at != NULL; at = &(*at)->next) {
        struct siding *siding = *at;

        *ret_worker =
            queue_is_empty(siding->queue) ? NULL : worker_for_need(broker, crew, siding->need);

        struct job *job = *ret_worker != NULL ? queue_pop(siding->queue) : NULL;
        if (job == NULL)
            continue;
        for (*at = TAKE_POINTER(siding->next); *at != NULL;)
            at = &(*at)->next;
        *at = siding;
        return job;
    }
    return NULL;
}

/* The queue and the sidings take turns. */
struct job *matching_next(struct broker *broker, struct crew *crew, struct worker **ret_worker)
{
    struct job *job = crew->sidings_go_next ? sidings_take(broker, crew, ret_worker) : NULL;

    if (job == NULL && (job = queue_take(broker, crew, ret_worker)) != NULL) {
        crew->sidings_go_next = true;
        return job;
    }
    if (job == NULL)
        job = sidings_take(broker, crew, ret_worker);
    crew->sidings_go_next &= job == NULL;
    return job;
}

bool matching_note_lack(const struct job *job)
{
    struct worker *worker = job->worker;
    char text[NEED_SIZE];
    const char *need = need_of(job, text);

    if (need == NULL || text_starts_with(need, NEED_IMAGE) || !job_takes_slot(job))
        return false;
    if (worker->lacks_arena == NULL) {
        worker->lacks_arena = arena_new();
        worker->lacks_until_ms = clock_steady_ms() + LACK_REMEMBERED_MS;
    }
    if (!worker_lacks(worker, need) && worker->lacks.count < LACKS_MAX)
        words_add(&worker->lacks, worker->lacks_arena, "%s", need);
    cluster_announce(job->broker->cluster);
    return worker_lacks(worker, need) && need_can_be_met(job->broker, worker->crew, need);
}
