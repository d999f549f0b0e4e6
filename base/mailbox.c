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
    int wake_fd;
    struct event *wake_event;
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

static void on_wake(int fd, short what, void *context)
{
    mailbox_deliver(context);
}

int mailbox_new(struct event_base *loop, struct mailbox **ret_mailbox)
{
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return errno_status(wake_fd);

    struct mailbox *mailbox = memory_new(sizeof(*mailbox));
    pthread_mutex_init(&mailbox->lock, NULL);
    TAILQ_INIT(&mailbox->messages);
    mailbox->wake_fd = wake_fd;
    /* The watch is edge-triggered, so each write wakes the loop and the eventfd never has to be
     * read. */
    mailbox->wake_event = loop_watch(loop, wake_fd, EV_READ | EV_ET, on_wake, mailbox);
    *ret_mailbox = mailbox;
    return 0;
}

void mailbox_free(struct mailbox *mailbox)
{
    if (mailbox == NULL)
        return;
    loop_forget(&mailbox->wake_event);
    close(mailbox->wake_fd);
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
        eventfd_write(mailbox->wake_fd, 1);
}
