/* sandgate-worker: takes approved jobs from a broker and runs them in sandboxes.
 * People start it as 'sandgate worker'; 'sandgate serve' starts one of its own. */
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "authz/policy/guard.h"
#include "base/log.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"
#include "base/translation.h"
#include "proto/link/address.h"
#include "proto/options/daemon_options.h"
#include "proto/options/locations.h"
#include "workers/doctor.h"
#include "workers/gvisor/backend.h"
#include "workers/held/held_orders.h"
#include "workers/held/sandbox_store.h"
#include "workers/linux/backend.h"
#include "workers/session/session.h"
#include "workers/slots/host_memory.h"
#include "workers/slots/scheduler.h"
#include "workers/task/task.h"

/* When jobs are handed back, the worker waits this long for the broker to take them. */
#define SHUTDOWN_GRACE_MS 3000

#define CLOSING_SECONDS 20
#define RUNS_MAX 2048
/* Test data and compiled judges that no job is using may take this part of the free memory. */
#define CACHE_MEMORY_PART 8
/* The results of recent compilations may take this part, up to a bound. */
#define COMPILATIONS_MEMORY_PART 32
#define COMPILATIONS_BYTES_MAX (128 * MIB)

struct settings {
    struct locations locations;
    struct daemon_settings daemon;
    struct string_list hidden;
    /* The broker's state folder. For a private broker, this is a temporary one. */
    char *broker_state;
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

struct service {
    struct worker worker;
    struct session *session;
    struct settings *settings;
    struct event *shutdown_timer;
    unsigned shutdown_stage;
    bool has_quit;
};

/* Stopping has three stages: drain, hand back the jobs that still run, and leave. Only a signal,
 * and not the timer, cuts the moving of held sandboxes short. */
static void on_shutdown_step(int number, short what, void *context)
{
    struct service *service = context;

    switch (service->shutdown_stage++) {
    case 0:
        session_drain(service->session, EXIT_SUCCESS);
        timer_start(service->shutdown_timer, service->settings->daemon.drain_ms);
        break;
    case 1:
        held_sandboxes_save_all(service->worker.sandbox_store);
        tasks_stop(&service->worker, TASK_STOP_HAND_BACK);
        timer_start(service->shutdown_timer, SHUTDOWN_GRACE_MS);
        break;
    default:
        if (what == EV_SIGNAL || !session_is_handing_over(service->session))
            event_base_loopbreak(service->worker.loop);
    }
}

static void on_drain_ordered(int fd, short what, void *context)
{
    if (((const struct service *)context)->shutdown_stage > 0)
        return;
    log_line("The broker has told this worker to drain.");
    on_shutdown_step(fd, what, context);
}

static void on_quit(int number, short what, void *context)
{
    struct service *service = context;

    service->has_quit = true;
    event_base_loopbreak(service->worker.loop);
}

static void on_isolation_broken(void *context)
{
    struct service *service = context;

    if (!service->worker.is_draining)
        log_line("A launcher process has died. This worker finishes its jobs and stops.");
    session_drain(service->session, EXIT_SANDGATE);
}

static void on_status_changed(void *service)
{
    session_send_heartbeat(((struct service *)service)->session);
}

static void on_unlocked_stores_changed(void *service)
{
    session_restart(((struct service *)service)->session);
}

static void on_images_changed(void *service)
{
    session_check_images(((struct service *)service)->session);
}

static void builders_start(struct service *service)
{
    struct worker *worker = &service->worker;
    const struct daemon_settings *daemon = &service->settings->daemon;
    struct builder_pool_settings settings = {
        worker->loop,       &worker->host_policy, worker->slots, daemon->image_cache_mib * MIB,
        daemon->registries, on_images_changed,    service};

    worker->builders = builder_pool_new(&settings);
    worker->transfers =
        transfers_new(worker->loop, worker->builders, worker->host_policy.images.state_path);
}

/* Returns the exit code. */
static int service_serve(struct service *service)
{
    struct event_base *loop = service->worker.loop;
    struct event *events[] = {
        timer_new(loop, on_shutdown_step, service),
        timer_new(loop, on_drain_ordered, service),
        loop_signal(loop, SIGTERM, on_shutdown_step, service),
        loop_signal(loop, SIGINT, on_shutdown_step, service),
        loop_signal(loop, SIGQUIT, on_quit, service),
    };

    service->shutdown_timer = events[0];
    service->session = session_new(&service->worker, events[1]);
    event_base_dispatch(loop);
    if (!service->has_quit)
        held_sandboxes_save_all(service->worker.sandbox_store);
    for (size_t i = 0; i < COUNT_OF(events); i++)
        loop_forget(&events[i]);
    return service->has_quit ? EXIT_SUCCESS : session_exit_code(service->session);
}

static const struct isolation_backend *backend_choose(const struct daemon_settings *daemon)
{
    return daemon->is_unconfined ? &unconfined_backend : &linux_sandbox_backend;
}

/* Returns the folder in which this worker keeps its files. */
static const char *own_folder(const struct settings *settings, struct arena *arena)
{
    if (settings->daemon.scratch != NULL)
        return settings->daemon.scratch;
    return settings->broker_state != NULL ? settings->broker_state
                                          : locations_state(&settings->locations, arena);
}

/* A private broker's folder is temporary, so its worker's cache is kept in the user's state folder.
 * A single command does not make that folder, and uses the user's cache folder if there is none. */
static const char *cache_folder(const struct settings *settings, struct arena *arena)
{
    const char *parent = settings->daemon.scratch != NULL
                             ? settings->daemon.scratch
                             : locations_state(&settings->locations, arena);

    if (settings->embedded && access(parent, F_OK) < 0)
        return locations_user_cache(arena);
    return locations_state_make(parent) == 0 ? path_join(parent, "cache", arena) : NULL;
}

static int isolation_start(struct service *service, struct arena *arena, struct error *error)
{
    struct worker *worker = &service->worker;
    const struct isolation_backend *backend = backend_choose(&service->settings->daemon);
    const struct protected_paths *protected_paths = &worker->host_policy.protected_paths;
    struct string_list warnings = {0};
    struct isolation_settings settings = {
        .loop = worker->loop,
        .slots = worker->slots,
        /* A job with an interactor takes two sandboxes. */
        .runs_max = MIN(2 * worker->jobs_max, RUNS_MAX),
        .hidden_paths = string_list_copy(&protected_paths->secret_paths, arena),
        .cache_path = cache_folder(service->settings, arena),
        .on_broken = on_isolation_broken,
        .on_warning = on_status_changed,
        .context = service,
    };

    if (protected_paths->config_path != NULL)
        string_list_add(&settings.hidden_paths, arena, "%s", protected_paths->config_path);
    /* The back end's processes inherit our environment. */
    unsetenv("SANDGATE_TOKEN");
    if (backend->open(&settings, &worker->isolation, error) < 0)
        return -EINVAL;
    /* Most hosts have no gVisor, so it is for 'sandgate doctor' to say why. */
    settings.base = worker->isolation;
    gvisor_backend.open(&settings, &worker->gvisor, &(struct error){0});

    backend->list_warnings(worker->isolation, &warnings, arena);
    for (size_t i = 0; i < warnings.count; i++)
        log_line("%s", warnings.items[i]);
    return 0;
}

static void memory_caches_start(struct worker *worker)
{
    uint64_t free_bytes = MIN(host_memory_available_bytes(), host_memory_cgroup_limit_bytes());

    worker->cache = cache_new(worker->loop, free_bytes / CACHE_MEMORY_PART);
    worker->compilations =
        cache_new(worker->loop, MIN(free_bytes / COMPILATIONS_MEMORY_PART, COMPILATIONS_BYTES_MAX));
}

static void compiler_caches_start(struct service *service, struct arena *arena)
{
    struct worker *worker = &service->worker;
    const char *parent = cache_folder(service->settings, arena);
    struct cache_settings settings = {
        .loop = worker->loop,
        .isolation = worker->isolation,
        .scheduler = worker->scheduler,
        .host_policy = &worker->host_policy,
        .cores = worker->cores,
        .folder = parent != NULL ? path_join(parent, "compilers", arena) : NULL,
        .budget_bytes = service->settings->daemon.compiler_cache_mib * MIB,
    };

    worker->compiler_caches = compiler_caches_new(&settings);
}

/* A worker whose state folder cannot be written still runs the jobs that need no held sandbox. */
static void sandbox_store_start(struct service *service, struct arena *arena)
{
    struct worker *worker = &service->worker;
    const struct settings *settings = service->settings;
    struct sandbox_store_settings store = {
        .loop = worker->loop,
        .isolation = worker->isolation,
        .proxies = &worker->proxies,
        .host_policy = &worker->host_policy,
        .state_path = own_folder(settings, arena),
        .is_local = settings->embedded,
        .count_max = settings->daemon.sandboxes_max,
        .memory_max_mib = settings->daemon.sandbox_memory_mib,
        .on_changed = on_unlocked_stores_changed,
        .context = service,
    };
    struct error error;

    if (worker->isolation->backend->held != NULL && store.count_max > 0 &&
        sandbox_store_new(&store, &worker->sandbox_store, &error) < 0)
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

static int service_start(struct service *service, struct arena *arena, struct error *error)
{
    struct worker *worker = &service->worker;
    struct settings *settings = service->settings;
    const struct locations *locations = &settings->locations;
    struct channel_settings channel = {.url = locations_named_broker(locations),
                                       .waits_for_broker = true};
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
    text_copy(worker->proxies.broker.addresses, sizeof(worker->proxies.broker.addresses),
              channel.url);
    host_policy_init(&worker->host_policy, locations, arena);
    worker->host_policy.trusts_broker = settings->embedded;
    for (size_t i = 0; i < settings->hidden.count; i++)
        string_list_add(&worker->host_policy.protected_paths.secret_paths, arena, "%s",
                        settings->hidden.items[i]);
    if (settings->daemon.scratch != NULL) {
        settings->daemon.scratch = path_absolute(settings->daemon.scratch, NULL, arena);
        string_list_add(&worker->host_policy.protected_paths.secret_paths, arena, "%s/held",
                        settings->daemon.scratch);
        string_list_add(&worker->host_policy.protected_paths.secret_paths, arena, "%s/cache",
                        settings->daemon.scratch);
    }
    worker->slots = settings->daemon.slots;
    worker->jobs_max = settings->daemon.jobs_max;
    worker->scheduler =
        scheduler_new(worker->loop, &(struct scheduler_settings){worker->slots, worker->jobs_max,
                                                                 on_status_changed, service});
    memory_caches_start(worker);
    worker->cores = program_core_count();
    builders_start(service);
    int status =
        detected_environment_find(&settings->daemon, channel.url, arena, &worker->detected, error);
    if (status == 0)
        status = isolation_start(service, arena, error);
    if (status < 0)
        return status;
    compiler_caches_start(service, arena);
    sandbox_store_start(service, arena);
    return channel_new(worker->loop, &channel, &worker->channel, error);
}

static int worker_run(struct settings *settings, struct arena *arena)
{
    AUTO(loop_free) struct event_base *loop = loop_new();
    struct service service = {
        .worker.loop = loop, .worker.proxies.loop = loop, .settings = settings};
    struct worker *worker = &service.worker;
    int exit_code = EXIT_SANDGATE;
    struct error error;

    TAILQ_INIT(&worker->tasks);
    TAILQ_INIT(&worker->proxies.all);
    if (service_start(&service, arena, &error) == 0)
        exit_code = service_serve(&service);
    else
        error_log(&error);

    tasks_end_builds(worker);
    transfers_free(worker->transfers);
    builder_pool_free(worker->builders);
    sandbox_store_free(worker->sandbox_store);
    if (worker->gvisor != NULL)
        worker->gvisor->backend->close(worker->gvisor);
    if (worker->isolation != NULL)
        worker->isolation->backend->close(worker->isolation);
    tasks_free(worker);
    compiler_caches_free(worker->compiler_caches);
    cache_free(worker->compilations);
    cache_free(worker->cache);
    scheduler_free(worker->scheduler);
    proxies_free(&worker->proxies);
    host_policy_done(&worker->host_policy);
    session_free(service.session);
    program_exit_within(CLOSING_SECONDS, exit_code);
    channel_free(worker->channel);
    return exit_code;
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
        return doctor_probe(backend_choose(&settings.daemon));
    if (settings.doctor)
        return doctor_examine(backend_choose(&settings.daemon),
                              locations_config(&settings.locations, arena));
    return worker_run(&settings, arena);
}
