/* mailbox.h: the one way for another thread to reach the event loop.
 * Letters are delivered in the order of posting. They are embedded in their senders' objects, so
 * a mailbox holds no more than its senders do. */
#pragma once
#include <sys/queue.h>

#include "base/loop.h"

struct letter {
    TAILQ_ENTRY(letter) link;
    void (*deliver)(void *context); /* Runs on the loop, and may free the letter. */
    void *context;
};

struct mailbox;

int mailbox_new(struct event_base *loop, struct mailbox **ret_mailbox);

/* Drops undelivered letters. No thread may post any more. Accepts NULL. */
void mailbox_free(struct mailbox *mailbox);

/* Any thread. */
void mailbox_post(struct mailbox *mailbox, struct letter *letter);

/* Loop thread: delivers what has been posted so far, without waiting for the loop. */
void mailbox_deliver(struct mailbox *mailbox);
