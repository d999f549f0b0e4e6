#include "broker/pool/matching.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "broker/job/queue.h"
#include "broker/pool/image_choice.h"

/* An owner may use only a share of the yielded slots. The rest are kept for other owners, so that
 * one caller's hanging jobs cannot fill the workers. */
static bool owner_has_room(const struct job *job)
{
    const struct pool *pool = job->group->pool;
    const struct worker *next = TAILQ_FIRST(&job->group->with_free_slots);

    return job->account->running < pool->owner_jobs_max || next == NULL ||
           worker_has_idle_slot(next) ||
           peers_have_idle_slot(&pool->peers, job->group->environment, NULL);
}

bool matching_is_within_quota(const struct job *job)
{
    uint32_t running_max = grant_parameters(job->grant)->quota.running_max;

    if (!owner_has_room(job))
        return false;
    if (running_max == 0)
        return true;

    const PbOwnerUsage *elsewhere = peers_usage(&job->group->pool->peers, job->owner);
    return job->account->running + (elsewhere != NULL ? elsewhere->running : 0) < running_max;
}

static bool job_has_images(const struct job *job)
{
    return !text_is_empty(job->metadata->needs->image) || job->metadata->target != NULL;
}

/* Returns what a worker must have to run the job: a host image, or else "LANGUAGE in PROFILE".
 * Returns NULL if any worker will do. `cache_key` gets the image that the worker had better have
 * cached, or "". */
static const char *software_need_of(const struct job *job, char need[NEED_SIZE],
                                    char cache_key[DIGEST_TEXT_SIZE])
{
    cache_key[0] = '\0';
    if (job_has_images(job)) {
        AUTO_ARENA struct arena *arena = arena_new();
        struct image_need images = images_need(job->group->pool, job->grant, job->metadata, arena);

        text_copy(cache_key, DIGEST_TEXT_SIZE, text_or_empty(images.cache_key));
        snprintf(need, NEED_SIZE, NEED_IMAGE "%s", text_or_empty(images.host_image));
        return images.host_image != NULL ? need : NULL;
    }
    if (text_is_empty(job->metadata->language) || job->metadata->needs->has_shortcuts)
        return NULL;
    snprintf(need, NEED_SIZE, "%s in %s", job->metadata->language, job->metadata->needs->profile);
    return need;
}

/* Does the same, and adds gVisor if the job needs that. */
static const char *need_of(const struct job *job, char need[NEED_SIZE],
                           char cache_key[DIGEST_TEXT_SIZE])
{
    const char *software = software_need_of(job, need, cache_key);

    if (!grant_parameters(job->grant)->needs_gvisor)
        return software;

    AUTO_FREE char *whole = string_format(NEED_GVISOR "%s", text_or_empty(software));
    text_copy(need, NEED_SIZE, whole);
    return need;
}

static bool need_can_be_met(const struct worker_group *group, const char *need)
{
    const struct worker *worker;

    TAILQ_FOREACH (worker, &group->pool->workers, link)
        if (worker->group == group && worker_is_ready(worker) && !worker_lacks(worker, need))
            return true;
    return peers_least_loaded(&group->pool->peers, group->environment, need, &(struct load){0}) !=
           NULL;
}

/* A job waits for an idle slot at another broker, rather than take turns with long jobs here. */
static bool worker_is_best_choice(const struct worker *worker, const char *need)
{
    return worker_has_idle_slot(worker) ||
           !peers_have_idle_slot(&worker->pool->peers, worker->group->environment, need);
}

static struct worker *worker_for_need(const struct worker_group *group, const char *need)
{
    struct worker *first = pool_free_worker(group);

    for (struct worker *worker = first; worker != NULL; worker = TAILQ_NEXT(worker, free_link))
        if (!worker_lacks(worker, need))
            return worker_is_best_choice(worker, need) ? worker : NULL;
    if (first == NULL || need_can_be_met(group, need))
        return NULL;
    /* No worker will do, so the job goes to one that can say what is missing. */
    return need != NULL && text_starts_with(need, NEED_GVISOR) && !text_equal(need, NEED_GVISOR)
               ? worker_for_need(group, NEED_GVISOR)
               : first;
}

struct worker *matching_find_worker(const struct job *job)
{
    char text[NEED_SIZE];
    char cache_key[DIGEST_TEXT_SIZE];
    const char *need = need_of(job, text, cache_key);

    for (struct worker *worker = text_is_empty(cache_key) ? NULL : pool_free_worker(job->group);
         worker != NULL && worker_has_idle_slot(worker); worker = TAILQ_NEXT(worker, free_link))
        if (worker_images_cache(&worker->images, cache_key) && !worker_lacks(worker, need))
            return worker;
    return worker_for_need(job->group, need);
}

static struct queue *capability_queue_obtain(struct worker_group *group, const char *need)
{
    struct capability_queue *capability_queue = group->capability_queues;

    while (capability_queue != NULL && !text_equal(capability_queue->need, need))
        capability_queue = capability_queue->next;
    if (capability_queue == NULL) {
        capability_queue = memory_new(sizeof(*capability_queue));
        capability_queue->queue = queue_new();
        text_copy(capability_queue->need, sizeof(capability_queue->need), need);
        capability_queue->next = TAKE(group->capability_queues, capability_queue);
    }
    return capability_queue->queue;
}

static struct job *queue_take(struct worker_group *group, struct worker **ret_worker)
{
    char need[NEED_SIZE];
    char cache_key[DIGEST_TEXT_SIZE];
    struct job *job;

    while (pool_free_worker(group) != NULL &&
           (job = queue_pop(group->queue, matching_is_within_quota)) != NULL) {
        *ret_worker = matching_find_worker(job);
        if (*ret_worker != NULL)
            return job;
        queue_push(capability_queue_obtain(group, text_or_empty(need_of(job, need, cache_key))),
                   job);
        core_notify(job->core, EVENT_JOB_QUEUED, job->id);
    }
    return NULL;
}

/* A capability queue that supplies a job moves to the end of the list, so that they take turns. */
static struct job *capability_queues_take(struct worker_group *group, struct worker **ret_worker)
{
    for (struct capability_queue **at = &group->capability_queues; *at != NULL; at = &(*at)->next) {
        struct capability_queue *capability_queue = *at;

        *ret_worker = queue_is_empty(capability_queue->queue)
                          ? NULL
                          : worker_for_need(group, capability_queue->need);

        struct job *job = *ret_worker != NULL
                              ? queue_pop(capability_queue->queue, matching_is_within_quota)
                              : NULL;
        if (job == NULL)
            continue;
        for (*at = TAKE_POINTER(capability_queue->next); *at != NULL;)
            at = &(*at)->next;
        *at = capability_queue;
        return job;
    }
    return NULL;
}

/* The queue and the capability queues take turns. */
struct job *matching_next(struct worker_group *group, struct worker **ret_worker)
{
    struct job *job =
        group->capability_queues_go_next ? capability_queues_take(group, ret_worker) : NULL;

    if (job == NULL && (job = queue_take(group, ret_worker)) != NULL) {
        group->capability_queues_go_next = true;
        return job;
    }
    if (job == NULL)
        job = capability_queues_take(group, ret_worker);
    group->capability_queues_go_next &= job == NULL;
    return job;
}

bool matching_note_lack(const struct job *job)
{
    struct worker *worker = job->worker;
    char text[NEED_SIZE];
    char cache_key[DIGEST_TEXT_SIZE];
    const char *need = job_has_images(job) ? NULL : software_need_of(job, text, cache_key);

    if (need == NULL || !job_takes_slot(job))
        return false;
    worker_add_lack(worker, need);
    core_notify(job->core, EVENT_WORKERS_CHANGED, NULL);
    return worker_lacks(worker, need) &&
           need_can_be_met(worker->group, need_of(job, text, cache_key));
}
