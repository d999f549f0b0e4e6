#include "workers/held/shelf.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/identifier.h"
#include "base/packet.h"
#include "base/path.h"
#include "base/program.h"
#include "base/text.h"
#include "proto/locations.h"
#include "workers/held/berth.h"
#include "workers/held/keep.h"
#include "workers/spawn.h"
#include "workers/worker.h"

#define SHELVES_MAX 1024
#define VERSION_PREFIX "1 "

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
    char text[2 * IDENTIFIER_SIZE];
    int status = fd_peek(shelf->lock_fd, text, sizeof(text));

    if (status < 0)
        return status;
    if (!text_is_empty(text)) {
        text[strcspn(text, "\n")] = '\0';
        text_copy(shelf->id, sizeof(shelf->id), text + MIN(strlen(text), strlen(VERSION_PREFIX)));
        return text_starts_with(text, VERSION_PREFIX) ? 0 : -EPROTO;
    }

    identifier_new('h', shelf->id);
    snprintf(text, sizeof(text), VERSION_PREFIX "%s\n", shelf->id);
    status = fd_write_all(shelf->lock_fd, text, strlen(text));
    return status < 0 ? status : errno_status(fsync(shelf->lock_fd));
}

static int shelf_open(struct shelf *shelf, const struct shelf_settings *settings)
{
    const char *parent = path_join(settings->state_path, "held", shelf->arena);
    int status = locations_state_make(settings->state_path);

    if (status < 0)
        return status;

    /* Only the worker of a broker that has just died can still have that one. */
    status = settings->is_local ? shelf_lock(shelf, path_join(parent, "local", shelf->arena), true)
                                : -EWOULDBLOCK;
    for (unsigned number = 1; status == -EWOULDBLOCK && number <= SHELVES_MAX; number++)
        status = shelf_lock(shelf, arena_format(shelf->arena, "%s/%u", parent, number), false);
    return status < 0 ? status : id_obtain(shelf);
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
    TAILQ_FOREACH (berth, &shelf->berths, link)
        if (berth->keep != NULL && berth->keep->state <= KEEP_RUNNING)
            ARENA_APPEND(arena, described->running_ids, described->n_running_ids, berth->id);
    return described;
}

int shelf_order_hold(struct shelf *shelf, const struct order *hold, const int *fds)
{
    struct spawn_settings holder = {MODE_HELD, 1, shelf->hidden_paths};

    if (shelf->holder_fd >= 0 && packet_send(shelf->holder_fd, hold, sizeof(*hold), fds, 2) == 0)
        return 0;

    /* If it has died, the sandboxes that it started run on. */
    holder_end(shelf, 0);
    int status = spawn_launcher(&holder, &shelf->holder_fd, &shelf->holder_pid);
    return status < 0 ? status : packet_send(shelf->holder_fd, hold, sizeof(*hold), fds, 2);
}
