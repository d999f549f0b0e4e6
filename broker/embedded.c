#include "broker/embedded.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/program.h"
#include "broker/pool/pool.h"
#include "proto/locations.h"

#define WORKER "sandgate-worker"
#define RESTART_PAUSE_MS 1000
#define EXIT_PATIENCE_MS 20000

struct embedded {
    struct broker *broker;
    struct embedded_handlers handlers;
    struct arena *arena;
    char **argv;
    pid_t pid; /* 0 while there is no process. */
    struct event *child_signal;
    struct event *restart_timer;
    bool was_ready;
    bool is_stopping;
};

static void on_registered(void *context)
{
    struct embedded *embedded = context;

    if (!embedded->was_ready)
        embedded->handlers.on_ready(embedded->handlers.context);
    embedded->was_ready = true;
}

static int worker_spawn(struct embedded *embedded)
{
    int status = program_spawn(embedded->argv, NULL, 0, &embedded->pid);

    if (status == 0)
        pool_expect_embedded(embedded->broker->pool, embedded->pid, on_registered, embedded);
    return status;
}

static void on_restart_due(int fd, short what, void *context)
{
    struct embedded *embedded = context;

    if (worker_spawn(embedded) < 0)
        timer_start(embedded->restart_timer, RESTART_PAUSE_MS);
}

static void on_child_signal(int number, short what, void *context)
{
    struct embedded *embedded = context;

    if (embedded->pid == 0 || waitpid(embedded->pid, NULL, WNOHANG) <= 0)
        return;
    embedded->pid = 0;
    if (embedded->is_stopping || !embedded->was_ready) {
        embedded->handlers.on_gone(embedded->handlers.context, !embedded->is_stopping);
        return;
    }
    log_line("The local worker has died, and will be started again.");
    timer_start(embedded->restart_timer, RESTART_PAUSE_MS);
}

static char **arguments_make(const struct broker_settings *settings,
                             const struct daemon_settings *daemon, struct arena *arena)
{
    char *argv[] = {
        WORKER,
        "--embedded",
        arena_format(arena, "--broker=%s", locations_socket(settings->state_path, arena)),
        arena_format(arena, "--hide=%s", settings->state_path),
        arena_format(arena, "--state=%s", settings->named_state_path),
        arena_format(arena, "--slots=%u", daemon->slots),
        arena_format(arena, "--drain-time=%ums", daemon->drain_ms),
        settings->config_path != NULL ? arena_format(arena, "--config=%s", settings->config_path)
                                      : NULL,
        NULL,
    };

    return arena_copy(arena, argv, sizeof(argv));
}

int embedded_new(struct broker *broker, const struct broker_settings *settings,
                 const struct daemon_settings *daemon, const struct embedded_handlers *handlers,
                 struct embedded **ret_embedded, struct error *error)
{
    struct arena *arena = arena_new();
    struct embedded *embedded = arena_take(arena, sizeof(*embedded));

    embedded->broker = broker;
    embedded->handlers = *handlers;
    embedded->arena = arena;
    embedded->argv = arguments_make(settings, daemon, arena);
    embedded->child_signal = loop_signal(broker->loop, SIGCHLD, on_child_signal, embedded);
    embedded->restart_timer = timer_new(broker->loop, on_restart_due, embedded);

    int status = worker_spawn(embedded);
    if (status < 0) {
        embedded_free(embedded);
        return error_set(error, ERROR_START_FAILED, WORKER, strerror(-status));
    }
    *ret_embedded = embedded;
    return 0;
}

void embedded_free(struct embedded *embedded)
{
    if (embedded == NULL)
        return;
    if (embedded->pid > 0) {
        kill(embedded->pid, SIGQUIT);
        program_reap(embedded->pid, EXIT_PATIENCE_MS);
    }
    loop_forget(&embedded->child_signal);
    loop_forget(&embedded->restart_timer);
    arena_free(embedded->arena);
}

void embedded_stop(struct embedded *embedded, int signal)
{
    embedded->is_stopping = true;
    event_del(embedded->restart_timer);
    if (embedded->pid > 0)
        kill(embedded->pid, signal);
    else
        embedded->handlers.on_gone(embedded->handlers.context, false);
}
