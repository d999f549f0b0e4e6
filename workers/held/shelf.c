#include "workers/held/shelf.h"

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
#include "proto/shelf_file.h"
#include "workers/held/berth.h"
#include "workers/held/keep.h"
#include "workers/held/vacancies.h"
#include "workers/session.h"
#include "workers/spawn.h"
#include "workers/worker.h"

static int shelf_lock(struct shelf *shelf, const char *path, bool waits)
{
    int status = folder_make(AT_FDCWD, path, S_IRWXU);
    if (status < 0)
        return status;

    AUTO_FD int fd = open(path_join(path, "shelf", shelf->arena),
                          O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0 || flock(fd, LOCK_EX | (waits ? 0 : LOCK_NB)) < 0)
        return errno_status(-1);

    shelf->path = path_canonical(path, shelf->arena);
    if (shelf->path == NULL)
        return errno_status(-1);
    shelf->lock_fd = TAKE_FD(fd);
    return 0;
}

static int id_obtain(struct shelf *shelf)
{
    int status = shelf_file_read(path_join(shelf->path, "shelf", shelf->arena), shelf->id);

    if (status != -ENODATA)
        return status;
    identifier_new('h', shelf->id);
    return shelf_file_write(shelf->lock_fd, shelf->id);
}

static int shelf_open(struct shelf *shelf, const struct shelf_settings *settings)
{
    const char *parent = path_join(settings->state_path, "held", shelf->arena);
    int status = locations_state_make(settings->state_path);

    if (status < 0)
        return status;

    /* Only the worker of a broker that has just died can still have that one. */
    status = settings->is_local
                 ? shelf_lock(shelf, path_join(parent, SHELF_LOCAL_NAME, shelf->arena), true)
                 : -EWOULDBLOCK;
    for (unsigned number = 1; status == -EWOULDBLOCK && number <= SHELVES_MAX; number++)
        status = shelf_lock(shelf, arena_format(shelf->arena, "%s/%u", parent, number), false);
    return status < 0 ? status : id_obtain(shelf);
}

static void on_vacancies_changed(void *context)
{
    session_restart(((struct worker *)context)->session);
}

int shelf_new(struct worker *worker, const struct shelf_settings *settings,
              struct shelf **ret_shelf, struct error *error)
{
    struct arena *arena = arena_new();
    struct shelf *shelf = arena_take(arena, sizeof(*shelf));

    *shelf = (struct shelf){worker,
                            arena,
                            .lock_fd = -1,
                            .caps = *settings->caps,
                            .hidden_paths = settings->hidden_paths,
                            .holder_fd = -1};
    TAILQ_INIT(&shelf->berths);

    int status = shelf_open(shelf, settings);
    if (status < 0) {
        shelf_free(shelf);
        return error_set_file(error, "keep held sandboxes in", settings->state_path, status);
    }
    shelf->vacancies = vacancies_new(worker->loop, arena_string(arena, settings->state_path),
                                     on_vacancies_changed, worker);
    *ret_shelf = shelf;
    return 0;
}

static void holder_end(struct shelf *shelf, int patience_ms)
{
    fd_release(&shelf->holder_fd);
    if (shelf->holder_pid > 0)
        program_reap(TAKE(shelf->holder_pid, 0), patience_ms);
}

void shelf_free(struct shelf *shelf)
{
    if (shelf == NULL)
        return;

    while (!TAILQ_EMPTY(&shelf->berths))
        berth_free(TAILQ_FIRST(&shelf->berths));
    holder_end(shelf, LAUNCHER_PATIENCE_MS);
    vacancies_free(shelf->vacancies);
    fd_release(&shelf->lock_fd);
    arena_free(shelf->arena);
}

PbShelf *shelf_describe(const struct shelf *shelf, struct arena *arena)
{
    PbShelf *described = pb_shelf_new(arena);
    struct berth *berth;

    if (shelf == NULL)
        return NULL;

    described->shelf_id = (char *)shelf->id;
    described->count_max = shelf->caps.sandboxes_max;
    described->memory_max_mib = shelf->caps.sandbox_memory_mib;
    vacancies_describe(shelf->vacancies, described, arena);
    TAILQ_FOREACH (berth, &shelf->berths, link)
        if (berth->keep != NULL && berth->keep->state <= KEEP_RUNNING)
            ARENA_APPEND(arena, described->running_ids, described->n_running_ids, berth->id);
    return described;
}

/* If the folder cannot be moved, the sandbox counts as lost for now, and its next use tries again.
 */
void shelf_take_over(const struct shelf *shelf, const char *sandbox_id)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *parent = path_folder(shelf->path, arena);
    const char *here = path_join(shelf->path, sandbox_id, arena);
    char **names = NULL;
    size_t count = 0;

    if (!sandbox_id_is_valid(sandbox_id) || access(here, F_OK) == 0)
        return;
    folder_list(AT_FDCWD, parent, arena, 2 * SHELVES_MAX, &names, &count);
    for (size_t i = 0; i < count; i++) {
        const char *there = arena_format(arena, "%s/%s/%s", parent, names[i], sandbox_id);

        if (access(there, F_OK) == 0 && rename(there, here) < 0)
            log_line("Cannot move %s to %s: %s.", there, here, strerror(errno));
    }
}

int shelf_order_hold(struct shelf *shelf, const struct order *hold, const int *fds)
{
    struct spawn_settings holder = {MODE_HELD, 1, shelf->hidden_paths};

    if (shelf->holder_fd >= 0 &&
        packet_send(shelf->holder_fd, hold, sizeof(*hold), fds, HOLD_FD_COUNT) == 0)
        return 0;

    /* If it has died, the sandboxes that it started run on. */
    holder_end(shelf, 0);
    int status = spawn_launcher(&holder, &shelf->holder_fd, &shelf->holder_pid);
    return status < 0 ? status
                      : packet_send(shelf->holder_fd, hold, sizeof(*hold), fds, HOLD_FD_COUNT);
}
