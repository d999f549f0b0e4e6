#include "base/wait_queue.h"

#include <stddef.h>

void wait_queue_add(struct wait_queue *queue, struct waiter *waiter)
{
    waiter->queue = queue;
    TAILQ_INSERT_TAIL(queue, waiter, link);
}

void waiter_leave(struct waiter *waiter)
{
    if (waiter->queue != NULL)
        TAILQ_REMOVE(waiter->queue, waiter, link);
    waiter->queue = NULL;
}

void waiter_wake(struct waiter *waiter)
{
    waiter_leave(waiter);
    waiter->wake(waiter);
}

void wait_queue_wake(struct wait_queue *queue)
{
    struct waiter *waiter;
    size_t count = 0;

    /* The waiters are counted first, because one that waits again joins the end of the queue. */
    TAILQ_FOREACH (waiter, queue, link)
        count++;
    while (count-- > 0 && (waiter = TAILQ_FIRST(queue)) != NULL)
        waiter_wake(waiter);
}
