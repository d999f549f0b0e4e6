#include "broker/job/queue.h"

/* Holds one owner's waiting jobs of one priority. It is freed when the last one leaves. */
struct line {
    TAILQ_ENTRY(line) link;
    char *owner;
    struct jobs jobs;
};

struct owner_queue {
    TAILQ_HEAD(, line) turns;
    struct index by_owner;
};

struct queue {
    struct owner_queue interactive;
    struct owner_queue batch;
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

static void line_free(void *value)
{
    struct line *line = value;

    free(line->owner);
    free(line);
}

void queue_free(struct queue *queue)
{
    if (queue == NULL)
        return;
    index_clear(&queue->interactive.by_owner, line_free);
    index_clear(&queue->batch.by_owner, line_free);
    free(queue);
}

static struct owner_queue *owner_queue_of(struct queue *queue, const struct job *job)
{
    return job->metadata->batch ? &queue->batch : &queue->interactive;
}

void queue_push(struct queue *queue, struct job *job)
{
    struct owner_queue *owner_queue = owner_queue_of(queue, job);
    struct line *line = index_find(&owner_queue->by_owner, job->owner);

    if (line == NULL) {
        line = memory_new(sizeof(*line));
        line->owner = string_copy(job->owner);
        TAILQ_INIT(&line->jobs);
        index_add(&owner_queue->by_owner, line->owner, line);
        TAILQ_INSERT_TAIL(&owner_queue->turns, line, link);
    }
    job->queue = queue;
    queue->length++;
    if (job->has_had_turn)
        TAILQ_INSERT_HEAD(&line->jobs, job, pool_link);
    else
        TAILQ_INSERT_TAIL(&line->jobs, job, pool_link);
}

void queue_remove(struct queue *queue, struct job *job)
{
    struct owner_queue *owner_queue = owner_queue_of(queue, job);
    struct line *line = index_find(&owner_queue->by_owner, job->owner);

    TAILQ_REMOVE(&line->jobs, job, pool_link);
    queue->length--;
    if (!TAILQ_EMPTY(&line->jobs))
        return;
    TAILQ_REMOVE(&owner_queue->turns, line, link);
    index_remove(&owner_queue->by_owner, line->owner);
    line_free(line);
}

/* This loop is bounded, because an owner is skipped only if it has a job running. */
static struct line *owner_queue_next(const struct owner_queue *owner_queue,
                                     bool (*may_run)(const struct job *job))
{
    struct line *line = TAILQ_FIRST(&owner_queue->turns);

    while (line != NULL && !may_run(TAILQ_FIRST(&line->jobs)))
        line = TAILQ_NEXT(line, link);
    return line;
}

struct job *queue_pop(struct queue *queue, bool (*may_run)(const struct job *job))
{
    struct line *interactive = owner_queue_next(&queue->interactive, may_run);
    struct line *batch = owner_queue_next(&queue->batch, may_run);
    bool batch_waits = batch != NULL;
    bool is_batch_turn = batch_waits && (interactive == NULL || queue->streak >= QUEUE_STREAK_MAX);
    struct owner_queue *owner_queue = is_batch_turn ? &queue->batch : &queue->interactive;
    struct line *line = is_batch_turn ? batch : interactive;

    if (line == NULL)
        return NULL;
    queue->streak = batch_waits && !is_batch_turn ? queue->streak + 1 : 0;
    TAILQ_REMOVE(&owner_queue->turns, line, link);
    TAILQ_INSERT_TAIL(&owner_queue->turns, line, link);

    struct job *job = TAILQ_FIRST(&line->jobs);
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
