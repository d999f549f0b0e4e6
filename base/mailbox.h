/* mailbox.h: A mailbox is the one way for another thread to send a message to the event loop.
 * Messages are delivered in the order of posting. They are embedded in their senders' objects, so a
 * mailbox holds no more than its senders do. */
#pragma once
#include <sys/queue.h>

#include "base/loop.h"

struct loop_message {
    TAILQ_ENTRY(loop_message) link;
    void (*deliver)(void *context); /* Runs on the loop, and may free the message. */
    void *context;
};

struct mailbox;

int mailbox_new(struct event_base *loop, struct mailbox **ret_mailbox);

/* Drops undelivered messages. No thread may post any more. Accepts NULL. */
void mailbox_free(struct mailbox *mailbox);

/* Any thread. */
void mailbox_post(struct mailbox *mailbox, struct loop_message *message);

/* Loop thread: delivers what has been posted so far, without waiting for the loop. */
void mailbox_deliver(struct mailbox *mailbox);
