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
#include "proto/model/sandbox_store_file.h"
#include "proto/options/locations.h"
#include "workers/held/held_orders.h"
#include "workers/held/held_sandbox.h"
#include "workers/held/unlocked_stores.h"

static int sandbox_store_lock(struct sandbox_store *store, const char *path, bool waits)
{
    int status = folder_make(AT_FDCWD, path, S_IRWXU);
    if (status < 0)
        return status;

    AUTO_FD int fd = open(path_join(path, "shelf", store->arena),
                          O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0 || flock(fd, LOCK_EX | (waits ? 0 : LOCK_NB)) < 0)
        return errno_status(-1);

    store->path = path_canonical(path, store->arena);
    if (store->path == NULL)
        return errno_status(-1);
    store->lock_fd = TAKE_FD(fd);
    return 0;
}

static int id_obtain(struct sandbox_store *store)
{
    int status = sandbox_store_file_read(path_join(store->path, "shelf", store->arena), store->id);

    if (status != -ENODATA)
        return status;
    identifier_new('h', store->id);
    return sandbox_store_file_write(store->lock_fd, store->id);
}

static int sandbox_store_open(struct sandbox_store *store,
                              const struct sandbox_store_settings *settings)
{
    const char *parent = path_join(settings->state_path, "held", store->arena);
    int status = locations_state_make(settings->state_path);

    if (status < 0)
        return status;

    /* We wait for the lock on "local", because only the worker of a broker that has just died can
     * still hold it. */
    status = settings->is_local
                 ? sandbox_store_lock(
                       store, path_join(parent, SANDBOX_STORE_LOCAL_NAME, store->arena), true)
                 : -EWOULDBLOCK;
    for (unsigned number = 1; status == -EWOULDBLOCK && number <= SANDBOX_STORES_MAX; number++)
        status =
            sandbox_store_lock(store, arena_format(store->arena, "%s/%u", parent, number), false);
    return status < 0 ? status : id_obtain(store);
}

static void leftovers_remove(struct sandbox_store *store)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list names = {0};

    folder_list(AT_FDCWD, store->path, arena, SIZE_MAX - 1, &names.items, &names.count);
    for (size_t i = 0; i < names.count; i++)
        if (text_starts_with(names.items[i], SANDBOX_DISCARDED_PREFIX))
            held_sandbox_remove(store, names.items[i]);
}

int sandbox_store_new(const struct sandbox_store_settings *settings,
                      struct sandbox_store **ret_store, struct error *error)
{
    struct arena *arena = arena_new();
    struct sandbox_store *store = arena_take(arena, sizeof(*store));

    *store =
        (struct sandbox_store){*settings, settings->isolation->backend->held, arena, .lock_fd = -1};
    TAILQ_INIT(&store->sandboxes);

    int status = sandbox_store_open(store, settings);
    if (status < 0) {
        sandbox_store_free(store);
        return error_set_file(error, "keep held sandboxes in", settings->state_path, status);
    }
    store->unlocked_stores = unlocked_stores_new(settings->loop, settings->state_path,
                                                 settings->on_changed, settings->context);
    leftovers_remove(store);
    *ret_store = store;
    return 0;
}

void sandbox_store_free(struct sandbox_store *store)
{
    if (store == NULL)
        return;

    while (!TAILQ_EMPTY(&store->sandboxes))
        held_sandbox_free(TAILQ_FIRST(&store->sandboxes));
    unlocked_stores_free(store->unlocked_stores);
    fd_release(&store->lock_fd);
    arena_free(store->arena);
}

PbShelf *sandbox_store_describe(const struct sandbox_store *store, struct arena *arena)
{
    PbShelf *described = pb_shelf_new(arena);
    struct held_sandbox *sandbox;

    if (store == NULL)
        return NULL;

    described->shelf_id = (char *)store->id;
    described->count_max = store->settings.count_max;
    described->memory_max_mib = store->settings.memory_max_mib;
    unlocked_stores_describe(store->unlocked_stores, described, arena);
    TAILQ_FOREACH (sandbox, &store->sandboxes, link)
        if (sandbox->held != NULL && sandbox->held->instance->state <= INSTANCE_RUNNING)
            ARENA_APPEND(arena, described->running_ids, described->n_running_ids, sandbox->id);
    return described;
}

/* If the folder cannot be moved, the sandbox counts as lost for now, and its next use tries
 * again. */
void sandbox_store_take_over(const struct sandbox_store *store, const char *sandbox_id)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *parent = path_folder(store->path, arena);
    const char *here = path_join(store->path, sandbox_id, arena);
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

bool sandbox_id_is_valid(const char *id)
{
    size_t length = strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789_");

    return text_starts_with(id, "s_") && id[length] == '\0' && length < IDENTIFIER_SIZE;
}

void sandbox_store_add_footprints(const struct sandbox_store *store, PbHeartbeatRequest *request,
                                  struct arena *arena)
{
    struct held_sandbox *sandbox;

    if (store == NULL)
        return;
    TAILQ_FOREACH (sandbox, &store->sandboxes, link) {
        if (sandbox->held == NULL || sandbox->held->instance->state != INSTANCE_RUNNING)
            continue;

        PbSandboxFootprint *footprint = pb_sandbox_footprint_new(arena);
        footprint->sandbox_id = sandbox->id;
        footprint->memory_bytes = sandbox->held->instance->memory_bytes;
        footprint->disk_bytes = sandbox->held->instance->disk_bytes;
        ARENA_APPEND(arena, request->footprints, request->n_footprints, footprint);
    }
}
