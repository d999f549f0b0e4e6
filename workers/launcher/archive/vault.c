#include "workers/launcher/archive/vault.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"
#include "base/words.h"
#include "workers/launcher/protocol.h"

#define DRAFT_NAME "draft"
/* The oldest checkpoint, while its contents are being removed. */
#define DROPPED_NAME "dropped"
#define NAMES_MAX 10000000

int vault_open(struct vault *vault, int folder_fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct words names = {0};
    uint32_t number = 0;

    vault->home_fd =
        openat(folder_fd, HELD_HOME_NAME, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (vault->home_fd < 0 || fstat(vault->home_fd, &vault->home) < 0 ||
        (mkdirat(folder_fd, HELD_CHECKPOINTS_NAME, S_IRWXU) < 0 && errno != EEXIST))
        return errno_status(-1);

    vault->fd = openat(folder_fd, HELD_CHECKPOINTS_NAME, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int status = vault->fd < 0
                     ? errno_status(-1)
                     : folder_list(vault->fd, ".", arena, NAMES_MAX, &names.items, &names.count);

    for (size_t i = 0; i < names.count; i++) {
        if (units_parse_count(names.items[i], &number) < 0)
            continue;
        vault->oldest = vault->oldest != 0 ? MIN(vault->oldest, number) : number;
        vault->latest = MAX(vault->latest, number);
    }
    return status;
}

void vault_done(struct vault *vault)
{
    fd_release(&vault->fd);
    fd_release(&vault->home_fd);
}

static int snapshot_read(const struct vault *vault, const char *name, struct arena *arena,
                         PbSnapshot **ret_snapshot)
{
    char *packed = NULL;
    size_t size = 0;
    int status = file_read(vault->fd, name, arena, GIB, &packed, &size);
    if (status < 0)
        return status;

    PbSnapshot *snapshot = message_unpack(arena, PB_SNAPSHOT, bytes_of(packed, size));
    if (snapshot == NULL || snapshot->version != SNAPSHOT_VERSION || snapshot->n_entries == 0)
        return -EBADMSG;
    *ret_snapshot = snapshot;
    return 0;
}

int vault_load(const struct vault *vault, uint32_t number, struct arena *arena,
               PbSnapshot **ret_snapshot)
{
    return snapshot_read(vault, arena_format(arena, "%u", number), arena, ret_snapshot);
}

int vault_add(struct vault *vault, const PbSnapshot *snapshot)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes packed = message_pack(arena, snapshot);
    AUTO_FD int fd =
        openat(vault->fd, DRAFT_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    int status = fd < 0 ? errno_status(fd) : fd_write_all(fd, packed.data, packed.len);

    if (status < 0)
        return status;
    if (fdatasync(fd) < 0 || renameat(vault->fd, DRAFT_NAME, vault->fd,
                                      arena_format(arena, "%u", vault->latest + 1)) < 0)
        return errno_status(-1);

    fsync(vault->fd);
    vault->latest++;
    vault->oldest = MAX(vault->oldest, 1);
    return 0;
}

char *vault_content_name(const PbSnapshotEntry *entry, char name[VAULT_NAME_SIZE])
{
    snprintf(name, VAULT_NAME_SIZE, "%u.d/%u", entry->content_checkpoint, entry->content_number);
    return name;
}

/* A folder's entries come straight after it, so the slash sorts first. */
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

static void dropped_remove(const struct vault *vault)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbSnapshot *dropped = NULL;
    PbSnapshot *next = NULL;
    char name[VAULT_NAME_SIZE];
    size_t cursor = 0;

    if (snapshot_read(vault, DROPPED_NAME, arena, &dropped) < 0 ||
        vault_load(vault, vault->oldest, arena, &next) < 0)
        return;

    for (size_t i = 0; i < dropped->n_entries; i++) {
        const PbSnapshotEntry *entry = dropped->entries[i];
        const PbSnapshotEntry *later = snapshot_find(next, entry->path, &cursor);

        if (entry->content_checkpoint == 0 ||
            (later != NULL && later->content_checkpoint == entry->content_checkpoint))
            continue;
        unlinkat(vault->fd, vault_content_name(entry, name), 0);
        *strchr(name, '/') = '\0';
        unlinkat(vault->fd, name, AT_REMOVEDIR);
    }
    unlinkat(vault->fd, DROPPED_NAME, 0);
}

void vault_prune(struct vault *vault, uint32_t kept)
{
    char name[VAULT_NAME_SIZE];

    dropped_remove(vault);
    while (vault->latest - vault->oldest >= MAX(kept, 1)) {
        snprintf(name, sizeof(name), "%u", vault->oldest++);
        renameat(vault->fd, name, vault->fd, DROPPED_NAME);
        dropped_remove(vault);
    }
}
