#include "workers/launcher/archive/checkpoint_store.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/string_list.h"
#include "base/units.h"
#include "workers/launcher/protocol/protocol.h"

#define TEMPORARY_NAME "draft"
/* The oldest checkpoint is renamed to this while its contents are being removed. */
#define DROPPED_NAME "dropped"
#define NAMES_MAX 10000000

int checkpoint_store_open(struct checkpoint_store *store, int folder_fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list names = {0};
    uint32_t number = 0;

    store->home_fd =
        openat(folder_fd, HELD_HOME_NAME, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (store->home_fd < 0 || fstat(store->home_fd, &store->home) < 0 ||
        (mkdirat(folder_fd, HELD_CHECKPOINTS_NAME, S_IRWXU) < 0 && errno != EEXIST))
        return errno_status(-1);

    store->fd = openat(folder_fd, HELD_CHECKPOINTS_NAME, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int status = store->fd < 0
                     ? errno_status(-1)
                     : folder_list(store->fd, ".", arena, NAMES_MAX, &names.items, &names.count);

    for (size_t i = 0; i < names.count; i++) {
        if (units_parse_count(names.items[i], &number) < 0)
            continue;
        store->oldest = store->oldest != 0 ? MIN(store->oldest, number) : number;
        store->latest = MAX(store->latest, number);
    }
    return status;
}

void checkpoint_store_done(struct checkpoint_store *store)
{
    fd_release(&store->fd);
    fd_release(&store->home_fd);
}

static int snapshot_read(const struct checkpoint_store *store, const char *name,
                         struct arena *arena, PbSnapshot **ret_snapshot)
{
    char *packed = NULL;
    size_t size = 0;
    int status = file_read(store->fd, name, arena, GIB, &packed, &size);
    if (status < 0)
        return status;

    PbSnapshot *snapshot = message_unpack(arena, PB_SNAPSHOT, bytes_of(packed, size));
    if (snapshot == NULL || snapshot->version != SNAPSHOT_VERSION || snapshot->n_entries == 0)
        return -EBADMSG;
    *ret_snapshot = snapshot;
    return 0;
}

int checkpoint_store_load(const struct checkpoint_store *store, uint32_t number,
                          struct arena *arena, PbSnapshot **ret_snapshot)
{
    return snapshot_read(store, arena_format(arena, "%u", number), arena, ret_snapshot);
}

int checkpoint_store_add(struct checkpoint_store *store, const PbSnapshot *snapshot)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes packed = message_pack(arena, snapshot);
    AUTO_FD int fd = openat(store->fd, TEMPORARY_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                            S_IRUSR | S_IWUSR);
    int status = fd < 0 ? errno_status(fd) : fd_write_all(fd, packed.data, packed.len);

    if (status < 0)
        return status;
    if (fdatasync(fd) < 0 || renameat(store->fd, TEMPORARY_NAME, store->fd,
                                      arena_format(arena, "%u", store->latest + 1)) < 0)
        return errno_status(-1);

    fsync(store->fd);
    store->latest++;
    store->oldest = MAX(store->oldest, 1);
    return 0;
}

char *checkpoint_store_content_name(const PbSnapshotEntry *entry,
                                    char name[CHECKPOINT_STORE_NAME_SIZE])
{
    snprintf(name, CHECKPOINT_STORE_NAME_SIZE, "%u.d/%u", entry->content_checkpoint,
             entry->content_number);
    return name;
}

/* The slash sorts before every other byte, so that a folder's entries come straight after the
 * folder. */
static int path_compare(Bytes left, Bytes right)
{
    for (size_t i = 0; i < MIN(left.len, right.len); i++)
        if (left.data[i] != right.data[i])
            return (left.data[i] == '/' ? 0 : left.data[i]) -
                   (right.data[i] == '/' ? 0 : right.data[i]);
    return (left.len > right.len) - (left.len < right.len);
}

const PbSnapshotEntry *snapshot_find(const PbSnapshot *snapshot, Bytes path, size_t *cursor)
{
    int order = -1;

    while (*cursor < snapshot->n_entries &&
           (order = path_compare(snapshot->entries[*cursor]->path, path)) < 0)
        (*cursor)++;
    return order == 0 ? snapshot->entries[(*cursor)++] : NULL;
}

static void dropped_remove(const struct checkpoint_store *store)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbSnapshot *dropped = NULL;
    PbSnapshot *next = NULL;
    char name[CHECKPOINT_STORE_NAME_SIZE];
    size_t cursor = 0;

    if (snapshot_read(store, DROPPED_NAME, arena, &dropped) < 0 ||
        checkpoint_store_load(store, store->oldest, arena, &next) < 0)
        return;

    for (size_t i = 0; i < dropped->n_entries; i++) {
        const PbSnapshotEntry *entry = dropped->entries[i];
        const PbSnapshotEntry *later = snapshot_find(next, entry->path, &cursor);

        if (entry->content_checkpoint == 0 ||
            (later != NULL && later->content_checkpoint == entry->content_checkpoint))
            continue;
        unlinkat(store->fd, checkpoint_store_content_name(entry, name), 0);
        *strchr(name, '/') = '\0';
        unlinkat(store->fd, name, AT_REMOVEDIR);
    }
    unlinkat(store->fd, DROPPED_NAME, 0);
}

void checkpoint_store_prune(struct checkpoint_store *store, uint32_t kept)
{
    char name[CHECKPOINT_STORE_NAME_SIZE];

    dropped_remove(store);
    while (store->latest - store->oldest >= MAX(kept, 1)) {
        snprintf(name, sizeof(name), "%u", store->oldest++);
        renameat(store->fd, name, store->fd, DROPPED_NAME);
        dropped_remove(store);
    }
}
