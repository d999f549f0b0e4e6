/* queue.h: A queue orders the jobs that wait for a slot. It holds no references, and the registry
 * bounds it.
 *
 * Owners take turns, and each owner's jobs keep their order. Interactive jobs go before batch ones,
 * but after QUEUE_STREAK_MAX of them in a row, a waiting batch job has its turn. */
#pragma once
#include "broker/job/job.h"

#define QUEUE_STREAK_MAX 8

struct queue *queue_new(void);

/* Accepts NULL. */
void queue_free(struct queue *queue);

/* A job that has been leased before goes ahead of its owner's others. */
void queue_push(struct queue *queue, struct job *job);
void queue_remove(struct queue *queue, struct job *job);

/* Takes the next job, skipping the owners whose first job `may_run` refuses. Returns NULL if there
 * is none. */
struct job *queue_pop(struct queue *queue, bool (*may_run)(const struct job *job));

bool queue_is_empty(const struct queue *queue);
size_t queue_length(const struct queue *queue);
