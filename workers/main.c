/* sandgate-worker: takes approved jobs from a broker and runs them in sandboxes.
 * People start it as 'sandgate worker'; 'sandgate serve' starts one of its own. */
#include <signal.h>
#include <sys/prctl.h>

#include "authz/guard.h"
#include "base/log.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"
#include "base/translation.h"
#include "proto/daemon_options.h"
#include "proto/link/address.h"
#include "proto/locations.h"
#include "workers/doctor.h"
#include "workers/held/sandbox_store.h"
#include "workers/launchers.h"
#include "workers/scheduler.h"
#include "workers/session.h"
#include "workers/task.h"
#include "workers/warm_pool.h"

/* While one sandbox of a slot runs its job, the other is being built. */
#define EXECUTORS_FOR_EACH_SLOT 2
/* After jobs are handed back, how long the broker has to take them. */
#define FAREWELL_MS 3000

#define CLOSING_SECONDS 20

struct settings {
    struct locations locations;
    struct daemon_settings daemon;
    struct string_list hidden;
    char *broker_state; /* Its broker's state folder, which for a private one is not the
                                  named one. */
    bool doctor;
    bool probe;
    bool embedded;
};

static const struct option internal_options[] = {
    {"doctor", 0, OPTION_FLAG, offsetof(struct settings, doctor)},
    {"probe", 0, OPTION_FLAG, offsetof(struct settings, probe)},
    {"embedded", 0, OPTION_FLAG, offsetof(struct settings, embedded)},
    {"hide", 0, OPTION_LIST, offsetof(struct settings, hidden), "PATH"},
    {"broker-state", 0, OPTION_TEXT, offsetof(struct settings, broker_state), "DIR"},
    {0},
};

/* Stopping has three stages: drain, hand back what still runs, and leave. */
struct shutdown {
    struct worker *worker;
    struct event *timer;
    uint32_t drain_ms;
    unsigned stage;
};

static void on_shutdown_step(int number, short what, void *context)
{
    struct shutdown *shutdown = context;

    switch (shutdown->stage++) {
    case 0:
        worker_drain(shutdown->worker, EXIT_SUCCESS);
        timer_start(shutdown->timer, shutdown->drain_ms);
        break;
    case 1:
        tasks_stop(shutdown->worker, TASK_STOP_HAND_BACK);
        timer_start(shutdown->timer, FAREWELL_MS);
        break;
    default:
        worker_quit(shutdown->worker, shutdown->worker->exit_code);
    }
}

static void on_drain_ordered(int fd, short what, void *context)
{
    struct shutdown *shutdown = context;

    if (shutdown->stage > 0)
        return;
    log_line("The broker has told this worker to drain.");
    on_shutdown_step(fd, what, shutdown);
}

static void on_quit(int number, short what, void *context)
{
    worker_quit(context, EXIT_SUCCESS);
}

static void on_launcher_broken(void *context)
{
    struct worker *worker = context;

    if (!worker->is_draining)
        log_line("A launcher process has died. This worker finishes its jobs and stops.");
    worker_drain(worker, EXIT_SANDGATE);
}

static void on_status_changed(void *context)
{
    session_send_heartbeat(((struct worker *)context)->session);
}

static void worker_serve(struct worker *worker, const struct settings *settings)
{
    struct shutdown shutdown = {.worker = worker, .drain_ms = settings->daemon.drain_ms};
    struct event *events[] = {
        timer_new(worker->loop, on_shutdown_step, &shutdown),
        timer_new(worker->loop, on_drain_ordered, &shutdown),
        loop_signal(worker->loop, SIGTERM, on_shutdown_step, &shutdown),
        loop_signal(worker->loop, SIGINT, on_shutdown_step, &shutdown),
        loop_signal(worker->loop, SIGQUIT, on_quit, worker),
    };

    shutdown.timer = events[0];
    worker->drain_order = events[1];
    worker->session = session_new(worker);
    event_base_dispatch(worker->loop);
    for (size_t i = 0; i < COUNT_OF(events); i++)
        loop_forget(&events[i]);
}

static int executors_start(struct worker *worker, struct settings *settings, struct arena *arena,
                           struct error *error)
{
    const struct protected_paths *protected_paths = &worker->host_policy.protected_paths;

    settings->hidden = (struct string_list){0};
    for (size_t i = 0; i < protected_paths->secret_paths.count; i++)
        string_list_add(&settings->hidden, arena, "%s", protected_paths->secret_paths.items[i]);
    if (protected_paths->config_path != NULL)
        string_list_add(&settings->hidden, arena, "%s", protected_paths->config_path);
    /* The launcher, and so each sandbox's init, inherits our environment. */
    unsetenv("SANDGATE_TOKEN");

    struct executors_settings executors = {
        .count = worker->slots * EXECUTORS_FOR_EACH_SLOT,
        .is_unconfined = settings->daemon.is_unconfined,
        .hidden_paths = settings->hidden,
        .on_broken = on_launcher_broken,
        .context = worker,
        .count_max = worker->jobs_max,
    };
    int status = executors_new(worker->loop, &executors, &worker->executors, error);

    /* Several layouts may be parked at once, so each has only one executor to spare. */
    executors.count = worker->slots + 1;
    executors.needs_cgroup =
        status == 0 && executors_host(worker->executors)->features.cgroup_version != 0;
    worker->launchers = launchers_new(worker->loop, &executors);
    worker->warm_pool = warm_pool_new(worker->loop, &executors, on_status_changed);
    if (status == 0 && executors_host(worker->executors)->features.cgroup_version == 0)
        log_line(WARNING_NO_CGROUP);
    return status;
}

/* A worker whose state folder cannot be written is still of use for other jobs. */
static void sandbox_store_start(struct worker *worker, const struct settings *settings,
                                struct arena *arena)
{
    const char *state = settings->broker_state != NULL
                            ? settings->broker_state
                            : locations_state(&settings->locations, arena);
    struct sandbox_store_settings sandbox_store = {
        settings->daemon.scratch != NULL ? settings->daemon.scratch : state, settings->embedded,
        &settings->daemon, settings->hidden};
    struct error error;

    if (!settings->daemon.is_unconfined && settings->daemon.sandboxes_max > 0 &&
        sandbox_store_new(worker, &sandbox_store, &worker->sandbox_store, &error) < 0)
        error_log(&error);
}

/* An unconfined worker on the broker's socket is on the broker's host, whatever its token says. */
static int detected_environment_find(const struct daemon_settings *daemon, const char *url,
                                     struct arena *arena, struct environment *ret_detected,
                                     struct error *error)
{
    PbEnvironment *detected = pb_environment_new(arena);

    detected->provider = text_or_empty(daemon->provider);
    if (daemon->is_unconfined)
        detected->driver = text_starts_with(url, ADDRESS_IPC) ? DRIVER_LOCAL : DRIVER_SSH;
    else if (daemon->provider == NULL && getenv("KUBERNETES_SERVICE_HOST") != NULL)
        detected->provider = PROVIDER_KUBERNETES;
    return environment_from_message(detected, "", "worker", ret_detected, error);
}

static int worker_start(struct worker *worker, struct settings *settings, struct arena *arena,
                        struct error *error)
{
    const struct locations *locations = &settings->locations;
    struct channel_settings channel = {.url = locations_named_broker(locations), .patient = true};
    char *token = NULL;

    if (daemon_log_format_apply(&settings->daemon, error) < 0 ||
        daemon_slots_resolve(&settings->daemon, 1, error) < 0 ||
        locations_token(locations, arena, &token, error) < 0)
        return -EINVAL;
    channel.token = token;
    channel.ca_file = locations_ca_file(locations);
    if (channel.url == NULL)
        channel.url = locations_socket(locations_state(locations, arena), arena);

    identifier_new('w', worker->id);
    text_copy(worker->broker.addresses, sizeof(worker->broker.addresses), channel.url);
    host_policy_init(&worker->host_policy, locations, arena);
    worker->host_policy.honours_shortcuts = settings->embedded;
    for (size_t i = 0; i < settings->hidden.count; i++)
        string_list_add(&worker->host_policy.protected_paths.secret_paths, arena, "%s",
                        settings->hidden.items[i]);
    if (settings->daemon.scratch != NULL) {
        settings->daemon.scratch = path_absolute(settings->daemon.scratch, NULL, arena);
        string_list_add(&worker->host_policy.protected_paths.secret_paths, arena, "%s/held",
                        settings->daemon.scratch);
    }
    worker->slots = settings->daemon.slots;
    worker->jobs_max = settings->daemon.jobs_max;
    worker->scheduler =
        scheduler_new(worker->loop, &(struct scheduler_settings){worker->slots, worker->jobs_max,
                                                                 on_status_changed, worker});
    worker->cores = program_core_count();
    int status =
        detected_environment_find(&settings->daemon, channel.url, arena, &worker->detected, error);
    if (status == 0)
        status = executors_start(worker, settings, arena, error);
    if (status == 0)
        sandbox_store_start(worker, settings, arena);
    return status < 0 ? status : channel_new(worker->loop, &channel, &worker->channel, error);
}

static int worker_run(struct settings *settings, struct arena *arena)
{
    AUTO(loop_free) struct event_base *loop = loop_new();
    struct worker worker = {.loop = loop,
                            .tasks = TAILQ_HEAD_INITIALIZER(worker.tasks),
                            .proxies = TAILQ_HEAD_INITIALIZER(worker.proxies)};
    struct error error;

    if (worker_start(&worker, settings, arena, &error) == 0) {
        worker_serve(&worker, settings);
    } else {
        error_log(&error);
        worker.exit_code = EXIT_SANDGATE;
    }
    executors_free(worker.executors);
    launchers_free(worker.launchers);
    warm_pool_free(worker.warm_pool);
    sandbox_store_free(worker.sandbox_store);
    tasks_free(&worker);
    scheduler_free(worker.scheduler);
    proxies_free(&worker.proxies);
    host_policy_done(&worker.host_policy);
    session_free(worker.session);
    program_exit_within(CLOSING_SECONDS, worker.exit_code);
    channel_free(worker.channel);
    return worker.exit_code;
}

int main(int argc, char **argv)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct settings settings = {.daemon = DAEMON_DEFAULTS};
    const struct option_group groups[] = {
        {location_options, &settings.locations},
        {daemon_options, &settings.daemon},
        {worker_options, &settings.daemon},
        {internal_options, &settings},
        {0},
    };
    struct string_list operands;
    struct error error;

    program_init();
    translation_prepare();
    program_raise_file_limit();
    if (options_parse(groups, argv + 1, false, arena, &operands, &error) < 0) {
        error_log(&error);
        return EXIT_SANDGATE;
    }
    if (settings.embedded)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (settings.probe)
        return doctor_probe();
    return settings.doctor ? doctor_examine(locations_config(&settings.locations, arena))
                           : worker_run(&settings, arena);
}
