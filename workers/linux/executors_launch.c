/* Starts the launcher that a pool of executors belongs to, and takes its first report. */
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/packet.h"
#include "workers/linux/diagnosis.h"
#include "workers/linux/executors_private.h"
#include "workers/linux/spawn.h"

/* How long a launcher may take to build its first sandbox. */
#define START_TIMEOUT_MS 60000
#define STEP_START "start " LAUNCHER

static void start_fail(struct executors *executors, const struct failure *failure)
{
    loop_forget(&executors->start_deadline);
    for (unsigned i = 0; i < executors->open_end; i++)
        executor_close(&executors->all[i]);
    executors->start_failure = *failure;
    executors_break(executors);
}

static void on_start_deadline(int fd, short what, void *context)
{
    struct executors *executors = context;

    start_fail(executors, &executors->host.failure);
}

void executors_take_first_report(struct executor *executor)
{
    struct executors *executors = executor->executors;
    struct report *host = &executors->host;
    int status = packet_receive(executor->fd, host, sizeof(*host), NULL, 0);

    if (status < 0) {
        start_fail(executors, &(struct failure){STEP_START, .error_number = -status});
    } else if (host->kind != REPORT_READY ||
               (executors->settings.needs_cgroup && host->features.cgroup_version == 0)) {
        start_fail(executors, &host->failure);
    } else {
        loop_forget(&executors->start_deadline);
        executors->has_started = true;
        executor_park(executor);
    }
}

static int launcher_spawn(struct executors *executors)
{
    const struct executors_settings *settings = &executors->settings;
    struct spawn_settings spawn = {settings->mode, settings->count + 1, settings->etc_path,
                                   settings->hidden_paths, settings->layout};
    AUTO_FREE int *fds = memory_new(spawn.socket_count * sizeof(*fds));
    int status = spawn_launcher(&spawn, fds, &executors->launcher_pid);

    if (fds[settings->count] > 0)
        executors->orders_fd = fds[settings->count];
    for (unsigned i = 0; i < settings->count && fds[i] > 0; i++)
        executor_watch(executors, &executors->all[i], fds[i]);
    return status;
}

static int launcher_start(struct executors *executors, struct error *error)
{
    int status = launcher_spawn(executors);

    executors->has_started = true;

    if (status == 0 && !fd_await_readable(executors->all[0].fd, START_TIMEOUT_MS))
        status = -ETIMEDOUT;
    if (status == 0)
        status = packet_receive(executors->all[0].fd, &executors->host, sizeof(executors->host),
                                NULL, 0);
    if (status < 0)
        return error_set(error, ERROR_START_FAILED, LAUNCHER, strerror(-status));
    if (executors->host.kind != REPORT_READY)
        return diagnosis_explain(&executors->host.failure, error);
    return 0;
}

struct executors *executors_new_unawaited(struct event_base *loop,
                                          const struct executors_settings *settings)
{
    struct executors *executors = executors_make(loop, settings, -1);
    int status = launcher_spawn(executors);

    /* If the launcher never reports, this is the reason that is given. */
    executors->host.failure =
        (struct failure){STEP_START, .error_number = status < 0 ? -status : ETIMEDOUT};
    executors->start_deadline = timer_new(loop, on_start_deadline, executors);
    timer_start(executors->start_deadline, status < 0 ? 0 : START_TIMEOUT_MS);
    return executors;
}

const struct failure *executors_start_failure(const struct executors *executors)
{
    return executors->start_failure.step[0] != '\0' ? &executors->start_failure : NULL;
}

int executors_new(struct event_base *loop, const struct executors_settings *settings,
                  struct executors **ret_executors, struct error *error)
{
    struct executors *executors = executors_make(loop, settings, -1);
    int status = launcher_start(executors, error);
    if (status < 0) {
        executors_free(executors);
        return status;
    }

    executor_park(&executors->all[0]);
    *ret_executors = executors;
    return 0;
}
