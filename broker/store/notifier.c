#include "broker/store/notifier.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "broker/store/sql/pq.h"

#define RECONNECT_PAUSE_MS 500

struct notifier {
    struct pq pq;
    char *url;
    int outgoing_fd; /* Counts the notifications to send. */
    int incoming_fd;
    atomic_bool is_stopping;
    pthread_t thread;
    struct event *watch;
    void (*on_notification)(void *context);
    void *context;
};

static bool command_run(const struct notifier *notifier, PGconn *connection, const char *sql)
{
    PGresult *result = notifier->pq.exec(connection, sql);
    bool has_worked = notifier->pq.resultStatus(result) == PGRES_COMMAND_OK;

    notifier->pq.clear(result);
    return has_worked;
}

static void notices_take(const struct notifier *notifier, PGconn *connection)
{
    PGnotify *notice;

    while ((notice = notifier->pq.notifies(connection)) != NULL) {
        if (notice->be_pid != notifier->pq.backendPID(connection))
            eventfd_write(notifier->incoming_fd, 1);
        notifier->pq.freemem(notice);
    }
}

/* Returns when the connection has broken, or it is time to stop. */
static void connection_serve(struct notifier *notifier, PGconn *connection)
{
    bool is_usable =
        command_run(notifier, connection, "SET synchronous_commit = off; LISTEN sandgate");
    eventfd_t count = 0;

    while (is_usable && !notifier->is_stopping) {
        struct pollfd fds[] = {{notifier->outgoing_fd, POLLIN},
                               {notifier->pq.socket(connection), POLLIN}};

        poll(fds, COUNT_OF(fds), -1);
        is_usable = notifier->pq.consumeInput(connection) &&
                    (eventfd_read(notifier->outgoing_fd, &count) < 0 ||
                     command_run(notifier, connection, "NOTIFY sandgate"));
        notices_take(notifier, connection);
    }
}

static void *thread_main(void *context)
{
    struct notifier *notifier = context;

    pthread_setname_np(pthread_self(), "hints");
    while (!notifier->is_stopping) {
        PGconn *connection = pq_connect(&notifier->pq, notifier->url);

        connection_serve(notifier, connection);
        notifier->pq.finish(connection);
        if (!notifier->is_stopping)
            usleep(RECONNECT_PAUSE_MS * 1000);
    }
    return NULL;
}

static void on_incoming(int fd, short what, void *context)
{
    struct notifier *notifier = context;
    eventfd_t count = 0;

    if (eventfd_read(fd, &count) == 0)
        notifier->on_notification(notifier->context);
}

static void notifier_release(struct notifier *notifier)
{
    loop_forget(&notifier->watch);
    fd_release(&notifier->outgoing_fd);
    fd_release(&notifier->incoming_fd);
    free(notifier->url);
    free(notifier);
}

int notifier_new(struct event_base *loop, const char *url, void (*on_notification)(void *context),
                 void *context, struct notifier **ret_notifier)
{
    struct notifier *notifier = memory_new(sizeof(*notifier));

    notifier->url = string_copy(url);
    notifier->on_notification = on_notification;
    notifier->context = context;
    notifier->outgoing_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    notifier->incoming_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    int status = errno_status(MIN(notifier->outgoing_fd, notifier->incoming_fd));
    if (status == 0)
        status = pq_load(&notifier->pq)
                     ? -pthread_create(&notifier->thread, NULL, thread_main, notifier)
                     : -ELIBACC;
    if (status != 0) {
        notifier_release(notifier);
        return status;
    }
    notifier->watch = loop_watch(loop, notifier->incoming_fd, EV_READ, on_incoming, notifier);
    *ret_notifier = notifier;
    return 0;
}

void notifier_free(struct notifier *notifier)
{
    if (notifier == NULL)
        return;
    notifier->is_stopping = true;
    notifier_send(notifier);
    pthread_join(notifier->thread, NULL);
    notifier_release(notifier);
}

void notifier_send(struct notifier *notifier)
{
    eventfd_write(notifier->outgoing_fd, 1);
}
