#include "broker/core/embedded.h"

#include <signal.h>
#include <sys/queue.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/program.h"
#include "base/text.h"
#include "proto/options/locations.h"

#define WORKER "sandgate-worker"
#define RESTART_PAUSE_MS 1000
#define EXIT_TIMEOUT_MS 20000

struct child {
    TAILQ_ENTRY(child) link;
    struct environment environment;
    pid_t pid;
    bool has_registered;
    bool is_stopping;
};

struct embedded {
    struct core *core;
    struct daemon_settings daemon;
    struct embedded_handlers handlers;
    TAILQ_HEAD(, child) children;
    struct event *child_signal;
    struct event *restart_timer;
    bool was_ready;
    bool is_stopping;
};

static bool environment_is_wanted(const struct policy *policy,
                                  const struct environment *environment)
{
    struct error error;

    if (environment_is_confined(environment))
        return text_equal(environment->name, ENVIRONMENT_DEFAULT);
    return text_equal(environment->driver, DRIVER_LOCAL) &&
           guard_check(&policy->guard, environment, &error) == 0;
}

bool embedded_serves(const struct embedded *embedded, const char *environment)
{
    const struct child *child;

    TAILQ_FOREACH (child, &embedded->children, link)
        if (!child->is_stopping && text_equal(child->environment.name, environment))
            return true;
    return false;
}

static char **arguments_make(const struct embedded *embedded, const struct environment *environment,
                             struct arena *arena)
{
    const struct broker_settings *settings = &embedded->core->settings;
    struct string_list argv = {0};

    string_list_add(&argv, arena, WORKER);
    string_list_add(&argv, arena, "--embedded");
    string_list_add(&argv, arena, "--broker=%s", locations_socket(settings->state_path, arena));
    string_list_add(&argv, arena, "--hide=%s", settings->state_path);
    if (embedded->core->authority.policy->config->tls != NULL)
        string_list_add(&argv, arena, "--hide=%s",
                        core_config_path(embedded->core,
                                         embedded->core->authority.policy->config->tls->key,
                                         arena));
    string_list_add(&argv, arena, "--state=%s", settings->named_state_path);
    string_list_add(&argv, arena, "--slots=%u", embedded->daemon.slots);
    string_list_add(&argv, arena, "--max-jobs=%u", embedded->daemon.jobs_max);
    string_list_add(&argv, arena, "--drain-time=%ums", embedded->daemon.drain_ms);
    string_list_add(
        &argv, arena, "--max-sandboxes=%u",
        settings->is_private && !settings->holds_sandboxes ? 0 : embedded->daemon.sandboxes_max);
    string_list_add(&argv, arena, "--image-cache=%uM", embedded->daemon.image_cache_mib);
    string_list_add(&argv, arena, "--compiler-cache=%uM", embedded->daemon.compiler_cache_mib);
    string_list_add(&argv, arena, "--broker-state=%s", settings->state_path);
    if (embedded->daemon.log_format != NULL)
        string_list_add(&argv, arena, "--log-format=%s", embedded->daemon.log_format);
    if (embedded->daemon.scratch != NULL)
        string_list_add(&argv, arena, "--scratch=%s", embedded->daemon.scratch);
    if (embedded->daemon.sandbox_memory_mib != 0)
        string_list_add(&argv, arena, "--sandbox-memory=%uM", embedded->daemon.sandbox_memory_mib);
    if (settings->config_path != NULL)
        string_list_add(&argv, arena, "--config=%s", settings->config_path);
    if (!environment_is_confined(environment))
        string_list_add(&argv, arena, "--unconfined");
    return string_list_terminate(&argv, arena);
}

static int child_start(struct embedded *embedded, const struct environment *environment)
{
    AUTO_ARENA struct arena *arena = arena_new();
    pid_t pid = 0;

    int status = program_spawn(arguments_make(embedded, environment, arena), NULL, 0, &pid);
    if (status < 0)
        return status;

    struct child *child = memory_new(sizeof(*child));
    child->environment = *environment;
    child->pid = pid;
    TAILQ_INSERT_TAIL(&embedded->children, child, link);
    return 0;
}

static int missing_start(struct embedded *embedded)
{
    const struct policy *policy = embedded->core->authority.policy;
    int status = 0;

    for (size_t i = 0; status == 0 && !embedded->is_stopping && i < policy->environment_count; i++)
        if (environment_is_wanted(policy, policy->environments[i]) &&
            !embedded_serves(embedded, policy->environments[i]->name))
            status = child_start(embedded, policy->environments[i]);
    return status;
}

static void readiness_report(struct embedded *embedded)
{
    const struct child *child;

    TAILQ_FOREACH (child, &embedded->children, link)
        if (!child->has_registered)
            return;
    if (!embedded->was_ready)
        embedded->handlers.on_ready(embedded->handlers.context);
    embedded->was_ready = true;
}

static struct child *child_find(const struct embedded *embedded, pid_t pid)
{
    struct child *child = embedded != NULL ? TAILQ_FIRST(&embedded->children) : NULL;

    while (child != NULL && child->pid != pid)
        child = TAILQ_NEXT(child, link);
    return child;
}

const char *embedded_environment_of(const struct embedded *embedded, pid_t pid)
{
    const struct child *child = child_find(embedded, pid);

    return child != NULL ? child->environment.name : NULL;
}

void embedded_note_registered(struct embedded *embedded, pid_t pid)
{
    struct child *child = child_find(embedded, pid);

    if (child == NULL)
        return;
    child->has_registered = true;
    readiness_report(embedded);
}

void embedded_follow_policy(struct embedded *embedded)
{
    const struct policy *policy = embedded->core->authority.policy;
    struct child *child;

    TAILQ_FOREACH (child, &embedded->children, link) {
        const struct environment *now = policy_environment(policy, child->environment.name);
        bool is_wanted = now != NULL && environment_is_wanted(policy, now) &&
                         text_equal(now->driver, child->environment.driver);

        if (!is_wanted && !child->is_stopping) {
            child->is_stopping = true;
            kill(child->pid, SIGTERM);
        }
    }
    if (missing_start(embedded) < 0)
        timer_start(embedded->restart_timer, RESTART_PAUSE_MS);
}

static void on_restart_due(int fd, short what, void *context)
{
    embedded_follow_policy(context);
}

static void on_child_signal(int number, short what, void *context)
{
    struct embedded *embedded = context;
    bool has_lost_one = false;
    struct child *next;

    for (struct child *child = TAILQ_FIRST(&embedded->children); child != NULL; child = next) {
        next = TAILQ_NEXT(child, link);
        if (waitpid(child->pid, NULL, WNOHANG) <= 0)
            continue;
        has_lost_one |= !child->is_stopping;
        TAILQ_REMOVE(&embedded->children, child, link);
        free(child);
    }

    if (embedded->is_stopping ? TAILQ_EMPTY(&embedded->children)
                              : has_lost_one && !embedded->was_ready) {
        embedded->handlers.on_gone(embedded->handlers.context, !embedded->is_stopping);
    } else if (has_lost_one && !embedded->is_stopping) {
        log_line("A local worker has died, and will be started again.");
        timer_start(embedded->restart_timer, RESTART_PAUSE_MS);
    }
}

int embedded_new(struct core *core, const struct daemon_settings *daemon,
                 const struct embedded_handlers *handlers, struct embedded **ret_embedded,
                 struct error *error)
{
    struct embedded *embedded = memory_new(sizeof(*embedded));

    embedded->core = core;
    embedded->daemon = *daemon;
    embedded->handlers = *handlers;
    embedded->child_signal = loop_signal(core->loop, SIGCHLD, on_child_signal, embedded);
    embedded->restart_timer = timer_new(core->loop, on_restart_due, embedded);
    TAILQ_INIT(&embedded->children);

    int status = missing_start(embedded);
    if (status < 0) {
        embedded_free(embedded);
        return error_set(error, ERROR_START_FAILED, WORKER, strerror(-status));
    }
    readiness_report(embedded);
    *ret_embedded = embedded;
    return 0;
}

void embedded_free(struct embedded *embedded)
{
    struct child *next;

    if (embedded == NULL)
        return;
    for (struct child *child = TAILQ_FIRST(&embedded->children); child != NULL; child = next) {
        next = TAILQ_NEXT(child, link);
        kill(child->pid, SIGQUIT);
        program_reap(child->pid, EXIT_TIMEOUT_MS);
        free(child);
    }
    loop_forget(&embedded->child_signal);
    loop_forget(&embedded->restart_timer);
    free(embedded);
}

void embedded_stop(struct embedded *embedded, int signal)
{
    const struct child *child;

    embedded->is_stopping = true;
    TAILQ_FOREACH (child, &embedded->children, link)
        kill(child->pid, signal);
    if (TAILQ_EMPTY(&embedded->children))
        embedded->handlers.on_gone(embedded->handlers.context, false);
}
