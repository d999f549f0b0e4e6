#include "workers/held/sandbox_store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/identifier.h"
#include "base/log.h"
#include "base/packet.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"
#include "proto/locations.h"
#include "proto/sandbox_store_file.h"
#include "workers/held/held_instance.h"
#include "workers/held/held_sandbox.h"
#include "workers/held/vacancies.h"
#include "workers/session.h"
#include "workers/spawn.h"
#include "workers/worker.h"

static int sandbox_store_lock(struct sandbox_store *sandbox_store, const char *path, bool waits)
{
    int status = folder_make(AT_FDCWD, path, S_IRWXU);
    if (status < 0)
        return status;

    AUTO_FD int fd = open(path_join(path, "shelf", sandbox_store->arena),
                          O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0 || flock(fd, LOCK_EX | (waits ? 0 : LOCK_NB)) < 0)
        return errno_status(-1);

    sandbox_store->path = path_canonical(path, sandbox_store->arena);
    if (sandbox_store->path == NULL)
        return errno_status(-1);
    sandbox_store->lock_fd = TAKE_FD(fd);
    return 0;
}

static int id_obtain(struct sandbox_store *sandbox_store)
{
    int status = sandbox_store_file_read(
        path_join(sandbox_store->path, "shelf", sandbox_store->arena), sandbox_store->id);

    if (status != -ENODATA)
        return status;
    identifier_new('h', sandbox_store->id);
    return sandbox_store_file_write(sandbox_store->lock_fd, sandbox_store->id);
}

static int sandbox_store_open(struct sandbox_store *sandbox_store,
                              const struct sandbox_store_settings *settings)
{
    const char *parent = path_join(settings->state_path, "held", sandbox_store->arena);
    int status = locations_state_make(settings->state_path);

    if (status < 0)
        return status;

    /* Only the worker of a broker that has just died can still have that one. */
    status = settings->is_local
                 ? sandbox_store_lock(
                       sandbox_store,
                       path_join(parent, SANDBOX_STORE_LOCAL_NAME, sandbox_store->arena), true)
                 : -EWOULDBLOCK;
    for (unsigned number = 1; status == -EWOULDBLOCK && number <= SANDBOX_STORES_MAX; number++)
        status = sandbox_store_lock(
            sandbox_store, arena_format(sandbox_store->arena, "%s/%u", parent, number), false);
    return status < 0 ? status : id_obtain(sandbox_store);
}

static void on_vacancies_changed(void *context)
{
    session_restart(((struct worker *)context)->session);
}

int sandbox_store_new(struct worker *worker, const struct sandbox_store_settings *settings,
                      struct sandbox_store **ret_sandbox_store, struct error *error)
{
    struct arena *arena = arena_new();
    struct sandbox_store *sandbox_store = arena_take(arena, sizeof(*sandbox_store));

    *sandbox_store = (struct sandbox_store){worker,
                                            arena,
                                            .lock_fd = -1,
                                            .caps = *settings->caps,
                                            .hidden_paths = settings->hidden_paths,
                                            .held_launcher_fd = -1};
    TAILQ_INIT(&sandbox_store->sandboxs);

    int status = sandbox_store_open(sandbox_store, settings);
    if (status < 0) {
        sandbox_store_free(sandbox_store);
        return error_set_file(error, "keep held sandboxes in", settings->state_path, status);
    }
    sandbox_store->vacancies = vacancies_new(
        worker->loop, arena_string(arena, settings->state_path), on_vacancies_changed, worker);
    *ret_sandbox_store = sandbox_store;
    return 0;
}

static void held_launcher_end(struct sandbox_store *sandbox_store, int patience_ms)
{
    fd_release(&sandbox_store->held_launcher_fd);
    if (sandbox_store->held_launcher_pid > 0)
        program_reap(TAKE(sandbox_store->held_launcher_pid, 0), patience_ms);
}

void sandbox_store_free(struct sandbox_store *sandbox_store)
{
    if (sandbox_store == NULL)
        return;

    while (!TAILQ_EMPTY(&sandbox_store->sandboxs))
        held_sandbox_free(TAILQ_FIRST(&sandbox_store->sandboxs));
    held_launcher_end(sandbox_store, LAUNCHER_PATIENCE_MS);
    vacancies_free(sandbox_store->vacancies);
    fd_release(&sandbox_store->lock_fd);
    arena_free(sandbox_store->arena);
}

PbShelf *sandbox_store_describe(const struct sandbox_store *sandbox_store, struct arena *arena)
{
    PbShelf *described = pb_shelf_new(arena);
    struct held_sandbox *sandbox;

    if (sandbox_store == NULL)
        return NULL;

    described->shelf_id = (char *)sandbox_store->id;
    described->count_max = sandbox_store->caps.sandboxes_max;
    described->memory_max_mib = sandbox_store->caps.sandbox_memory_mib;
    vacancies_describe(sandbox_store->vacancies, described, arena);
    TAILQ_FOREACH (sandbox, &sandbox_store->sandboxs, link)
        if (sandbox->instance != NULL && sandbox->instance->state <= HELD_INSTANCE_RUNNING)
            ARENA_APPEND(arena, described->running_ids, described->n_running_ids, sandbox->id);
    return described;
}

/* If the folder cannot be moved, the sandbox counts as lost for now, and its next use tries
 * again. */
void sandbox_store_take_over(const struct sandbox_store *sandbox_store, const char *sandbox_id)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *parent = path_folder(sandbox_store->path, arena);
    const char *here = path_join(sandbox_store->path, sandbox_id, arena);
    char **names = NULL;
    size_t count = 0;

    if (!sandbox_id_is_valid(sandbox_id) || access(here, F_OK) == 0)
        return;
    folder_list(AT_FDCWD, parent, arena, 2 * SANDBOX_STORES_MAX, &names, &count);
    for (size_t i = 0; i < count; i++) {
        const char *there = arena_format(arena, "%s/%s/%s", parent, names[i], sandbox_id);

        if (access(there, F_OK) == 0 && rename(there, here) < 0)
            log_line("Cannot move %s to %s: %s.", there, here, strerror(errno));
    }
}

int sandbox_store_order_hold(struct sandbox_store *sandbox_store, const struct order *hold,
                             const int *fds)
{
    struct spawn_settings launcher = {MODE_HELD, 1, sandbox_store->hidden_paths};

    if (sandbox_store->held_launcher_fd >= 0 &&
        packet_send(sandbox_store->held_launcher_fd, hold, sizeof(*hold), fds, HOLD_FD_COUNT) == 0)
        return 0;

    /* If it has died, the sandboxes that it started run on. */
    held_launcher_end(sandbox_store, 0);
    int status = spawn_launcher(&launcher, &sandbox_store->held_launcher_fd,
                                &sandbox_store->held_launcher_pid);
    return status < 0 ? status
                      : packet_send(sandbox_store->held_launcher_fd, hold, sizeof(*hold), fds,
                                    HOLD_FD_COUNT);
}
