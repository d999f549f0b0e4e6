#include "broker/store/hints.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "broker/store/pq.h"

#define RECONNECT_PAUSE_MS 500

struct hints {
    struct pq pq;
    char *url;
    int outgoing_fd; /* Counts the hints to send. */
    int incoming_fd;
    atomic_bool is_stopping;
    pthread_t thread;
    struct event *watch;
    void (*on_hint)(void *context);
    void *context;
};

static bool command_run(const struct hints *hints, PGconn *connection, const char *sql)
{
    PGresult *result = hints->pq.exec(connection, sql);
    bool has_worked = hints->pq.resultStatus(result) == PGRES_COMMAND_OK;

    hints->pq.clear(result);
    return has_worked;
}

static void notices_take(const struct hints *hints, PGconn *connection)
{
    PGnotify *notice;

    while ((notice = hints->pq.notifies(connection)) != NULL) {
        if (notice->be_pid != hints->pq.backendPID(connection))
            eventfd_write(hints->incoming_fd, 1);
        hints->pq.freemem(notice);
    }
}

/* Returns when the connection has broken, or it is time to stop. */
static void connection_serve(struct hints *hints, PGconn *connection)
{
    bool is_usable =
        command_run(hints, connection, "SET synchronous_commit = off; LISTEN sandgate");
    eventfd_t count = 0;

    while (is_usable && !hints->is_stopping) {
        struct pollfd fds[] = {{hints->outgoing_fd, POLLIN},
                               {hints->pq.socket(connection), POLLIN}};

        poll(fds, COUNT_OF(fds), -1);
        is_usable = hints->pq.consumeInput(connection) &&
                    (eventfd_read(hints->outgoing_fd, &count) < 0 ||
                     command_run(hints, connection, "NOTIFY sandgate"));
        notices_take(hints, connection);
    }
}

static void *thread_main(void *context)
{
    struct hints *hints = context;

    pthread_setname_np(pthread_self(), "hints");
    while (!hints->is_stopping) {
        PGconn *connection = pq_connect(&hints->pq, hints->url);

        connection_serve(hints, connection);
        hints->pq.finish(connection);
        if (!hints->is_stopping)
            usleep(RECONNECT_PAUSE_MS * 1000);
    }
    return NULL;
}

static void on_incoming(int fd, short what, void *context)
{
    struct hints *hints = context;
    eventfd_t count = 0;

    if (eventfd_read(fd, &count) == 0)
        hints->on_hint(hints->context);
}

static void hints_release(struct hints *hints)
{
    loop_forget(&hints->watch);
    fd_release(&hints->outgoing_fd);
    fd_release(&hints->incoming_fd);
    free(hints->url);
    free(hints);
}

int hints_new(struct event_base *loop, const char *url, void (*on_hint)(void *context),
              void *context, struct hints **ret_hints)
{
    struct hints *hints = memory_new(sizeof(*hints));

    hints->url = string_copy(url);
    hints->on_hint = on_hint;
    hints->context = context;
    hints->outgoing_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    hints->incoming_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    int status = errno_status(MIN(hints->outgoing_fd, hints->incoming_fd));
    if (status == 0)
        status = pq_load(&hints->pq) ? -pthread_create(&hints->thread, NULL, thread_main, hints)
                                     : -ELIBACC;
    if (status != 0) {
        hints_release(hints);
        return status;
    }
    hints->watch = loop_watch(loop, hints->incoming_fd, EV_READ, on_incoming, hints);
    *ret_hints = hints;
    return 0;
}

void hints_free(struct hints *hints)
{
    if (hints == NULL)
        return;
    hints->is_stopping = true;
    hints_send(hints);
    pthread_join(hints->thread, NULL);
    hints_release(hints);
}

void hints_send(struct hints *hints)
{
    eventfd_write(hints->outgoing_fd, 1);
}
