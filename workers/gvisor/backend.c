#include "workers/gvisor/backend.h"

#include <fcntl.h>
#include <string.h>

#include "authz/host/images.h"
#include "authz/policy/rights.h"
#include "base/file.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"
#include "proto/model/id_map.h"
#include "workers/launcher/disk/memory_image.h"
#include "workers/linux/backend.h"
#include "workers/linux/spawn.h"
#include "workers/profile/layout.h"

#define RUNSC_VARIABLE "SANDGATE_RUNSC"
#define SEARCH_PATH "/usr/local/bin:/usr/bin"

struct gvisor {
    struct isolation base;
    struct isolation_backend backend;
    struct held_backend held;
    struct isolation *linux_isolation;
    struct arena *arena;
    const char *runsc_path;
    const char *agent_path;
    PbIdMap *ids; /* NULL under root. */
};

static struct gvisor *gvisor_of(const struct isolation *isolation)
{
    return CONTAINER_OF(isolation, struct gvisor, base);
}

static const char *runsc_find(struct arena *arena)
{
    const char *chosen = getenv(RUNSC_VARIABLE);
    char *rest = arena_string(arena, SEARCH_PATH);

    if (!text_is_empty(chosen))
        return access(chosen, X_OK) == 0 ? path_absolute(chosen, NULL, arena) : NULL;
    for (const char *folder; (folder = strsep(&rest, ":")) != NULL;)
        if (access(path_join(folder, "runsc", arena), X_OK) == 0)
            return path_join(folder, "runsc", arena);
    return NULL;
}

/* The file is looked up each time, because an upgrade replaces it. */
static int root_add(PbLayout *layout, const char *host_path, char *path, unsigned rights,
                    struct arena *arena)
{
    const char *real = path_canonical(host_path, arena);
    PbLayoutRoot *root = NULL;
    int status = real != NULL ? layout_root_new(real, rights, arena, &root) : errno_status(-1);

    if (status < 0)
        return status;
    root->path = path;
    root->is_home = (rights & RIGHT_WRITE) != 0;
    root->is_image = !root->is_home;
    ARENA_APPEND(arena, layout->roots, layout->n_roots, root);
    return 0;
}

static int programs_add(const struct gvisor *gvisor, PbLayout *layout, struct arena *arena)
{
    unsigned rights = RIGHT_READ | RIGHT_EXECUTE;
    int status = root_add(layout, gvisor->agent_path, GVISOR_AGENT_PATH, rights, arena);

    if (status == 0)
        status = root_add(layout, gvisor->runsc_path, GVISOR_RUNSC_PATH, rights, arena);
    if (status < 0)
        return status;

    const char *folder = path_folder(layout->roots[layout->n_roots - 1]->host_path, arena);
    status = root_add(layout, path_join(folder, GVISOR_SIDECARS_NAME, arena), GVISOR_SIDECARS_PATH,
                      rights, arena);
    return status == -ENOENT ? 0 : status;
}

/* `given` may be NULL. */
static int layout_extend(const struct gvisor *gvisor, const PbLayout *given, const PbLimits *limits,
                         struct arena *arena, PbLayout **ret_layout)
{
    PbLayout *layout = *ret_layout =
        given != NULL ? message_copy(arena, given) : pb_layout_new(arena);
    PbLayoutRoot **roots = TAKE_POINTER(layout->roots);

    for (size_t i = 0, count = TAKE(layout->n_roots, 0); i < count; i++)
        ARENA_APPEND(arena, layout->roots, layout->n_roots, roots[i]);
    layout->gvisor = pb_layout_gvisor_new(arena);
    layout->gvisor->memory_bytes = limits->memory_mib * MIB;
    layout->gvisor->ids = gvisor->ids;
    return programs_add(gvisor, layout, arena);
}

static int run_start(struct isolation *isolation, struct run *run)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const struct gvisor *gvisor = gvisor_of(isolation);
    PbLayout *layout = NULL;
    int status = layout_extend(gvisor, run->layout, run->limits, arena, &layout);

    if (status < 0)
        return status;

    const PbLayout *given = TAKE(run->layout, layout);
    status = linux_sandbox_start_cold(gvisor->linux_isolation, run);
    run->layout = given;
    return status;
}

static int instance_start(struct isolation *isolation, const struct instance_settings *given,
                          struct instance **ret_instance, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const struct gvisor *gvisor = gvisor_of(isolation);
    const char *saving_path = path_join(given->folder, MEMORY_SAVING_PATH, arena);
    struct instance_settings settings = *given;
    PbLayout *layout = NULL;
    int status = layout_extend(gvisor, given->layout, given->limits, arena, &layout);

    if (status == 0)
        status = folder_make(AT_FDCWD, saving_path, S_IRWXU);
    if (status == 0)
        status = root_add(layout, saving_path, GVISOR_SAVING_PATH, RIGHTS_ALL, arena);
    if (status < 0)
        return error_set(error, ERROR_GVISOR_FAILED, strerror(-status));
    layout->gvisor->rights_digest = text_or_empty(given->rights_digest);
    settings.layout = layout;
    return gvisor->linux_isolation->backend->held->start(gvisor->linux_isolation, &settings,
                                                         ret_instance, error);
}

static struct archiving *archive_start(struct isolation *isolation, const PbArchiveOrder *order,
                                       struct event *done)
{
    struct isolation *linux_isolation = gvisor_of(isolation)->linux_isolation;

    return linux_isolation->backend->held->archive(linux_isolation, order, done);
}

static int host_check(const struct isolation *base, const char *runsc_path, struct error *error)
{
    if (runsc_path == NULL)
        return error_set(error, ERROR_GVISOR_UNUSABLE, "runsc is not installed",
                         "Install the package runsc, and restart the worker");
    if (base->backend != &linux_sandbox_backend)
        return error_set(error, ERROR_GVISOR_UNUSABLE, "the worker runs jobs unconfined",
                         "Start it without --unconfined");
    if (!base->features.enforces_limits || !base->features.shares_cpus)
        return error_set(error, ERROR_GVISOR_UNUSABLE,
                         "only a cgroup can hold gVisor to a job's limits",
                         "Give the worker a cgroup with the memory, pids and cpu controllers");
    return 0;
}

/* runsc runs its kernel as "nobody", so it needs all the ids that an image can have. */
static int ids_choose(struct gvisor *gvisor, struct arena *arena, struct error *error)
{
    PbIdMap *ids = images_choose_ids(arena);

    if (ids->other_count < NOBODY_ID)
        return error_set(error, ERROR_GVISOR_UNUSABLE, "runsc needs user ids of its own",
                         "Run the worker as root; or install uidmap and give its user 65536 ids "
                         "in /etc/subuid and /etc/subgid");
    ids->other_count = RUNSC_ID_COUNT;
    gvisor->ids = geteuid() != 0 ? ids : NULL;
    return 0;
}

static int gvisor_open(const struct isolation_settings *settings, struct isolation **ret_isolation,
                       struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FREE char *agent_path = program_path(LAUNCHER);
    struct gvisor *gvisor = arena_take(arena, sizeof(*gvisor));

    gvisor->runsc_path = runsc_find(arena);
    if (host_check(settings->base, gvisor->runsc_path, error) < 0 ||
        ids_choose(gvisor, arena, error) < 0)
        return -ENOTSUP;

    gvisor->agent_path = arena_string(arena, agent_path);
    gvisor->linux_isolation = settings->base;
    gvisor->held = *settings->base->backend->held;
    gvisor->held.start = instance_start;
    gvisor->held.archive = archive_start;
    gvisor->backend = gvisor_backend;
    gvisor->backend.held = &gvisor->held;
    gvisor->base = *settings->base;
    gvisor->base.backend = &gvisor->backend;
    linux_features_under_gvisor(&gvisor->base.features);
    gvisor->arena = TAKE_POINTER(arena);
    *ret_isolation = &gvisor->base;
    return 0;
}

/* Its runs are the Linux back end's, and end when that is closed. */
static void gvisor_close(struct isolation *isolation)
{
    arena_free(gvisor_of(isolation)->arena);
}

static const char *home_choose(struct arena *arena)
{
    return SANDBOX_HOME;
}

static char *kernel_identify(const struct isolation *isolation, struct arena *arena)
{
    struct stat runsc = {0};

    stat(gvisor_of(isolation)->runsc_path, &runsc);
    return arena_format(arena, "runsc %lld %lld", (long long)runsc.st_size,
                        (long long)runsc.st_mtime);
}

static void warnings_list(const struct isolation *isolation, struct string_list *warnings,
                          struct arena *arena)
{
}

static void gvisor_describe(const struct isolation *isolation, finding_fn *print)
{
    print("ok", "runsc", gvisor_of(isolation)->runsc_path);
}

const struct isolation_backend gvisor_backend = {
    .open = gvisor_open,
    .close = gvisor_close,
    .choose_home = home_choose,
    .start = run_start,
    .identify_kernel = kernel_identify,
    .list_warnings = warnings_list,
    .describe = gvisor_describe,
};
