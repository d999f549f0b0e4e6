/* wait_queue.h: A wait queue is a list of callbacks that wait for something to change. Event-loop
 * thread only. */
#pragma once
#include <sys/queue.h>

TAILQ_HEAD(wait_queue, waiter);

/* Embed this in the structure that waits. */
struct waiter {
    TAILQ_ENTRY(waiter) link;
    struct wait_queue *queue; /* This is NULL while the entry is not in a queue. */
    void (*wake)(struct waiter *waiter);
};

void wait_queue_add(struct wait_queue *queue, struct waiter *waiter);

/* Takes the waiter out of its queue, if it is in one. */
void waiter_leave(struct waiter *waiter);

/* Takes the waiter out of its queue, and calls it. */
void waiter_wake(struct waiter *waiter);

/* Takes each waiter out and calls it, oldest first. A waiter may join the queue again. */
void wait_queue_wake(struct wait_queue *queue);
