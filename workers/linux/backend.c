#include "workers/linux/backend.h"

#include <pwd.h>

#include "base/text.h"
#include "workers/linux/private.h"
#include "workers/linux/spawn.h"

/* While one sandbox of a slot runs its job, the other is being built. */
#define EXECUTORS_FOR_EACH_SLOT 2

#define WARNING_NO_CGROUP                                                          \
    "No cgroup can be used here, so only rlimits and a watchdog can hold limits. " \
    "'sandgate doctor' says why."

#define WARNING_NO_SYSINFO                                                                 \
    "This host's container keeps runtimes such as Java from seeing a job's memory limit. " \
    "Give them a heap size, as with -Xmx."

#define SAVES_TIMEOUT_MS 600000

static void backend_close(struct isolation *base)
{
    struct linux_isolation *isolation = linux_isolation_of(base);

    executors_free(isolation->executors);
    launchers_free(isolation->launchers);
    warm_pool_free(isolation->warm_pool);
    held_launcher_end(isolation, isolation->may_be_saving ? SAVES_TIMEOUT_MS : LAUNCHER_TIMEOUT_MS);
    etc_snapshot_free(isolation->etc);
    free(isolation);
}

static struct executors_settings executors_settings_for(const struct isolation_settings *settings,
                                                        const struct etc_snapshot *etc)
{
    return (struct executors_settings){
        .count = settings->slots * EXECUTORS_FOR_EACH_SLOT,
        .count_max = settings->runs_max,
        .mode = etc != NULL ? MODE_SANDBOX : MODE_UNCONFINED,
        .etc_path = etc != NULL ? etc_snapshot_path(etc) : "/etc",
        .hidden_paths = settings->hidden_paths,
        .on_broken = settings->on_broken,
        .context = settings->context,
    };
}

/* Takes the snapshot, which the unconfined back end does not have. */
static int backend_open(const struct isolation_backend *backend, struct etc_snapshot *etc,
                        const struct isolation_settings *settings, struct isolation **ret_isolation,
                        struct error *error)
{
    struct executors_settings wanted = executors_settings_for(settings, etc);
    struct executors *executors = NULL;

    if (executors_new(settings->loop, &wanted, &executors, error) < 0) {
        etc_snapshot_free(etc);
        return -EINVAL;
    }

    struct linux_isolation *isolation = memory_new(sizeof(*isolation));
    *isolation = (struct linux_isolation){
        {backend, features_of_host(&executors_host(executors)->features), SANDBOX_NAME},
        *settings,
        etc,
        executors,
        .held_launcher_fd = -1};
    *ret_isolation = &isolation->base;
    return 0;
}

static void warnings_list(const struct isolation *isolation, struct string_list *warnings,
                          struct arena *arena)
{
    const char *cold = warm_pool_warning(linux_isolation_of(isolation)->warm_pool);

    if (!isolation->features.enforces_limits)
        string_list_add(warnings, arena, WARNING_NO_CGROUP);
    if (isolation->features.confines &&
        !executors_host(linux_isolation_of(isolation)->executors)->features.reports_memory_limit)
        string_list_add(warnings, arena, WARNING_NO_SYSINFO);
    if (cold != NULL)
        string_list_add(warnings, arena, "%s", cold);
}

static int run_start(void *context, struct run *run)
{
    struct linux_isolation *isolation = context;

    return executors_start(run->layout != NULL ? launchers_obtain(isolation->launchers, run->layout)
                                               : isolation->executors,
                           run, "");
}

static int sandbox_open(const struct isolation_settings *settings, struct isolation **ret_isolation,
                        struct error *error)
{
    struct etc_snapshot *etc = NULL;

    if (etc_snapshot_new(settings->cache_path, &etc, error) < 0 ||
        backend_open(&linux_sandbox_backend, etc, settings, ret_isolation, error) < 0)
        return -EINVAL;

    /* Several layouts may have sandboxes ready at once, so each has only one executor to spare. */
    struct linux_isolation *isolation = linux_isolation_of(*ret_isolation);
    struct executors_settings others = executors_settings_for(settings, etc);
    others.count = settings->slots + 1;
    others.needs_cgroup = isolation->base.features.enforces_limits;
    isolation->launchers = launchers_new(settings->loop, &others);
    isolation->warm_pool =
        warm_pool_new(&(struct warm_backend){settings->loop, run_start, isolation},
                      settings->on_warning, settings->context);
    return 0;
}

static const char *sandbox_choose_home(struct arena *arena)
{
    return SANDBOX_HOME;
}

static int sandbox_start(struct isolation *base, struct run *run)
{
    struct linux_isolation *isolation = linux_isolation_of(base);

    etc_snapshot_refresh(isolation->etc);
    run->warm_snapshot = warm_pool_offer(isolation->warm_pool, run);
    return run_start(isolation, run);
}

int linux_sandbox_start_cold(struct isolation *isolation, struct run *run)
{
    etc_snapshot_refresh(linux_isolation_of(isolation)->etc);
    return run_start(linux_isolation_of(isolation), run);
}

static const char *sandbox_try_warm(struct isolation *isolation, const struct run *run,
                                    struct arena *arena)
{
    return warm_pool_try(linux_isolation_of(isolation)->warm_pool, run, arena);
}

const struct isolation_backend linux_sandbox_backend = {
    .open = sandbox_open,
    .close = backend_close,
    .choose_home = sandbox_choose_home,
    .start = sandbox_start,
    .list_warnings = warnings_list,
    .describe = features_describe,
    .try_warm = sandbox_try_warm,
    .held = &linux_held_backend,
};

static int unconfined_open(const struct isolation_settings *settings,
                           struct isolation **ret_isolation, struct error *error)
{
    if (backend_open(&unconfined_backend, NULL, settings, ret_isolation, error) < 0)
        return -EINVAL;

    const struct passwd *account = getpwuid(geteuid());
    if (account != NULL)
        text_copy((*ret_isolation)->user_name, USER_NAME_SIZE, account->pw_name);
    return 0;
}

static const char *unconfined_choose_home(struct arena *arena)
{
    const char *parent = getenv("TMPDIR");
    bool is_usable = parent != NULL && *parent == '/' && strlen(parent) <= OWN_PATH_SIZE / 2;

    return run_temporary_path(is_usable ? parent : "/tmp", arena);
}

/* The launcher makes the home before the run, and removes it afterwards. */
static int unconfined_start(struct isolation *isolation, struct run *run)
{
    return executors_start(linux_isolation_of(isolation)->executors, run, run->plan->home);
}

const struct isolation_backend unconfined_backend = {
    .open = unconfined_open,
    .close = backend_close,
    .choose_home = unconfined_choose_home,
    .start = unconfined_start,
    .list_warnings = warnings_list,
};
