/* mailbox.h: A mailbox is the only way for another thread to send a message to the event loop.
 * Messages are delivered in the order in which they were posted. Each message is embedded in its
 * sender's object, so the number of senders bounds the queue. */
#pragma once
#include <sys/queue.h>

#include "base/loop.h"

struct loop_message {
    TAILQ_ENTRY(loop_message) link;
    void (*deliver)(void *context); /* This callback runs on the loop, and may free the message. */
    void *context;
};

struct mailbox;

int mailbox_new(struct event_base *loop, struct mailbox **ret_mailbox);

/* Frees the mailbox and drops undelivered messages. No thread may post to it afterwards. Accepts
 * NULL. */
void mailbox_free(struct mailbox *mailbox);

/* Posts a message. Any thread may call this. */
void mailbox_post(struct mailbox *mailbox, struct loop_message *message);

/* Delivers the messages that have been posted so far, without waiting for the next loop iteration.
 * Call this only on the loop's thread. */
void mailbox_deliver(struct mailbox *mailbox);
