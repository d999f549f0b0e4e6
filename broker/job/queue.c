#include "broker/job/queue.h"

/* Holds one owner's waiting jobs of one priority. It is freed when the last one leaves. */
struct owner_queue {
    TAILQ_ENTRY(owner_queue) link;
    char *owner;
    struct jobs jobs;
};

struct round_robin {
    TAILQ_HEAD(, owner_queue) turns;
    struct index by_owner;
};

struct queue {
    struct round_robin interactive;
    struct round_robin batch;
    size_t length;
    /* How many interactive jobs in a row have gone ahead of a waiting batch job. */
    unsigned streak;
};

struct queue *queue_new(void)
{
    struct queue *queue = memory_new(sizeof(*queue));

    TAILQ_INIT(&queue->interactive.turns);
    TAILQ_INIT(&queue->batch.turns);
    return queue;
}

static void owner_queue_free(void *value)
{
    struct owner_queue *waiting = value;

    free(waiting->owner);
    free(waiting);
}

void queue_free(struct queue *queue)
{
    if (queue == NULL)
        return;
    index_clear(&queue->interactive.by_owner, owner_queue_free);
    index_clear(&queue->batch.by_owner, owner_queue_free);
    free(queue);
}

static struct round_robin *round_robin_of(struct queue *queue, const struct job *job)
{
    return job->metadata->batch ? &queue->batch : &queue->interactive;
}

void queue_push(struct queue *queue, struct job *job)
{
    struct round_robin *round_robin = round_robin_of(queue, job);
    struct owner_queue *waiting = index_find(&round_robin->by_owner, job->owner);

    if (waiting == NULL) {
        waiting = memory_new(sizeof(*waiting));
        waiting->owner = string_copy(job->owner);
        TAILQ_INIT(&waiting->jobs);
        index_add(&round_robin->by_owner, waiting->owner, waiting);
        TAILQ_INSERT_TAIL(&round_robin->turns, waiting, link);
    }
    job->queue = queue;
    queue->length++;
    if (job->was_dequeued)
        TAILQ_INSERT_HEAD(&waiting->jobs, job, pool_link);
    else
        TAILQ_INSERT_TAIL(&waiting->jobs, job, pool_link);
}

void queue_remove(struct queue *queue, struct job *job)
{
    struct round_robin *round_robin = round_robin_of(queue, job);
    struct owner_queue *waiting = index_find(&round_robin->by_owner, job->owner);

    TAILQ_REMOVE(&waiting->jobs, job, pool_link);
    queue->length--;
    if (!TAILQ_EMPTY(&waiting->jobs))
        return;
    TAILQ_REMOVE(&round_robin->turns, waiting, link);
    index_remove(&round_robin->by_owner, waiting->owner);
    owner_queue_free(waiting);
}

/* This loop is bounded, because an owner is skipped only if it has a job running. */
static struct owner_queue *round_robin_next(const struct round_robin *round_robin,
                                            bool (*may_run)(const struct job *job))
{
    struct owner_queue *waiting = TAILQ_FIRST(&round_robin->turns);

    while (waiting != NULL && !may_run(TAILQ_FIRST(&waiting->jobs)))
        waiting = TAILQ_NEXT(waiting, link);
    return waiting;
}

struct job *queue_pop(struct queue *queue, bool (*may_run)(const struct job *job))
{
    struct owner_queue *interactive = round_robin_next(&queue->interactive, may_run);
    struct owner_queue *batch = round_robin_next(&queue->batch, may_run);
    bool batch_waits = batch != NULL;
    bool is_batch_turn = batch_waits && (interactive == NULL || queue->streak >= QUEUE_STREAK_MAX);
    struct round_robin *round_robin = is_batch_turn ? &queue->batch : &queue->interactive;
    struct owner_queue *waiting = is_batch_turn ? batch : interactive;

    if (waiting == NULL)
        return NULL;
    queue->streak = batch_waits && !is_batch_turn ? queue->streak + 1 : 0;
    TAILQ_REMOVE(&round_robin->turns, waiting, link);
    TAILQ_INSERT_TAIL(&round_robin->turns, waiting, link);

    struct job *job = TAILQ_FIRST(&waiting->jobs);
    queue_remove(queue, job);
    return job;
}

bool queue_is_empty(const struct queue *queue)
{
    return queue->length == 0;
}

size_t queue_length(const struct queue *queue)
{
    return queue->length;
}
