#include "base/mailbox.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/eventfd.h>

#include "base/file.h"
#include "base/memory.h"

TAILQ_HEAD(loop_messages, loop_message);

struct mailbox {
    pthread_mutex_t lock;
    struct loop_messages messages;
    int bell_fd;
    struct event *bell;
};

void mailbox_deliver(struct mailbox *mailbox)
{
    struct loop_messages arrived = TAILQ_HEAD_INITIALIZER(arrived);
    struct loop_message *message;

    pthread_mutex_lock(&mailbox->lock);
    TAILQ_CONCAT(&arrived, &mailbox->messages, link);
    pthread_mutex_unlock(&mailbox->lock);

    while ((message = TAILQ_FIRST(&arrived)) != NULL) {
        TAILQ_REMOVE(&arrived, message, link);
        message->deliver(message->context);
    }
}

static void on_bell(int fd, short what, void *context)
{
    mailbox_deliver(context);
}

int mailbox_new(struct event_base *loop, struct mailbox **ret_mailbox)
{
    int bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell_fd < 0)
        return errno_status(bell_fd);

    struct mailbox *mailbox = memory_new(sizeof(*mailbox));
    pthread_mutex_init(&mailbox->lock, NULL);
    TAILQ_INIT(&mailbox->messages);
    mailbox->bell_fd = bell_fd;
    /* Edge-triggered: each ring wakes the loop, and the counter never needs reading. */
    mailbox->bell = loop_watch(loop, bell_fd, EV_READ | EV_ET, on_bell, mailbox);
    *ret_mailbox = mailbox;
    return 0;
}

void mailbox_free(struct mailbox *mailbox)
{
    if (mailbox == NULL)
        return;
    loop_forget(&mailbox->bell);
    close(mailbox->bell_fd);
    pthread_mutex_destroy(&mailbox->lock);
    free(mailbox);
}

void mailbox_post(struct mailbox *mailbox, struct loop_message *message)
{
    pthread_mutex_lock(&mailbox->lock);
    bool was_empty = TAILQ_EMPTY(&mailbox->messages);
    TAILQ_INSERT_TAIL(&mailbox->messages, message, link);
    pthread_mutex_unlock(&mailbox->lock);

    if (was_empty)
        eventfd_write(mailbox->bell_fd, 1);
}
