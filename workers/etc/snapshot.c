#include "workers/etc/snapshot.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/removal.h"
#include "base/string_list.h"
#include "base/text.h"
#include "workers/etc/packaged.h"
#include "workers/etc/selection.h"

/* These are names in a snapshot's folder. Every worker that uses the snapshot holds a shared lock
 * on the first file, and one that updates it holds an exclusive lock on the second. */
#define USERS_LOCK_NAME "users.lock"
#define WRITER_LOCK_NAME "writer.lock"
#define STAGED_NAME "new"
#define FINGERPRINT_NAME "fingerprint"

/* Comparing a snapshot with the host takes longer than a short command does. So it is skipped if
 * the host's fingerprint is the same as at the last comparison, and that was at most this long ago.
 */
#define TRUSTED_SECONDS_MAX 3600

#define FOLDER_ENTRIES_MAX 100000
/* Another host's snapshot is removed once it has gone unused for this long. */
#define UNUSED_SECONDS_MAX (30L * 24 * 3600)

/* Installing a package or a certificate changes at least one of these. */
static const char *const watched_paths[] = {DPKG_STATUS_PATH, "/etc", "/etc/ssl/certs"};

struct etc_snapshot {
    char *folder;
    char *path;
    bool is_temporary;
    int folder_fd;
    int users_lock_fd;
    struct stat watched[COUNT_OF(watched_paths)];
};

/* Below, `path + 1` makes a path such as /etc/fonts relative to the snapshot's folder. */
static bool entry_is_current(int folder_fd, const struct etc_entry *entry)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *name = entry->path + 1;
    size_t size = entry->content.len;
    struct stat facts;
    char *text = NULL;

    if (fstatat(folder_fd, name, &facts, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (S_ISLNK(entry->mode)) {
        text = arena_take(arena, size + 1);
        return readlinkat(folder_fd, name, text, size + 1) == (ssize_t)size &&
               bytes_equal(bytes_of(text, size), entry->content);
    }
    return (facts.st_mode & (S_IFMT | ACCESSPERMS)) == entry->mode &&
           (S_ISDIR(entry->mode) || (file_read(folder_fd, name, arena, size, &text, &size) == 0 &&
                                     bytes_equal(bytes_of(text, size), entry->content)));
}

/* A file is renamed into place, so that a running job never reads half of it. */
static int entry_write(int folder_fd, const struct etc_entry *entry)
{
    const char *name = entry->path + 1;
    mode_t permissions = entry->mode & ACCESSPERMS;
    int status = 0;

    if (S_ISDIR(entry->mode)) {
        status = folder_make(folder_fd, name, permissions);
    } else {
        unlinkat(folder_fd, STAGED_NAME, 0);
        status = S_ISLNK(entry->mode)
                     ? errno_status(symlinkat((char *)entry->content.data, folder_fd, STAGED_NAME))
                     : file_create(folder_fd, STAGED_NAME, permissions, entry->content.data,
                                   entry->content.len);
        if (status == 0)
            status = errno_status(renameat(folder_fd, STAGED_NAME, folder_fd, name));
    }
    /* The worker's umask may have taken permissions away. */
    return status < 0 || S_ISLNK(entry->mode)
               ? status
               : errno_status(fchmodat(folder_fd, name, permissions, 0));
}

/* Removes everything under that path that is no longer selected, or is of another type now. */
static int folder_prune(int folder_fd, const char *path, const struct etc_selection *selection)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list names = {0};
    struct stat facts;
    int status = 0;

    folder_list(folder_fd, path + 1, arena, FOLDER_ENTRIES_MAX, &names.items, &names.count);
    for (size_t i = 0; status == 0 && i < names.count; i++) {
        const char *child = path_join(path, names.items[i], arena);
        const struct etc_entry *entry = index_find(&selection->by_path, child);

        if (entry == NULL || fstatat(folder_fd, child + 1, &facts, AT_SYMLINK_NOFOLLOW) < 0 ||
            (facts.st_mode & S_IFMT) != (entry->mode & S_IFMT))
            status = tree_remove(folder_fd, child + 1);
        else if (S_ISDIR(entry->mode))
            status = folder_prune(folder_fd, child, selection);
    }
    return status;
}

static int lock_take(int folder_fd, const char *name, int operation, int *ret_fd)
{
    *ret_fd = openat(folder_fd, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return errno_status(*ret_fd < 0 ? -1 : TEMP_FAILURE_RETRY(flock(*ret_fd, operation)));
}

static bool snapshot_is_current(int folder_fd, const char *fingerprint, struct arena *arena)
{
    struct stat facts;
    char *recorded = NULL;

    return fingerprint != NULL && faccessat(folder_fd, "etc", F_OK, 0) == 0 &&
           fstatat(folder_fd, FINGERPRINT_NAME, &facts, 0) == 0 &&
           labs(time(NULL) - facts.st_mtime) <= TRUSTED_SECONDS_MAX &&
           file_read(folder_fd, FINGERPRINT_NAME, arena, MIB, &recorded, NULL) == 0 &&
           text_equal(recorded, fingerprint);
}

static int snapshot_update(const struct etc_snapshot *snapshot)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FD int lock_fd = -1;
    struct etc_selection selection;

    int status = lock_take(snapshot->folder_fd, WRITER_LOCK_NAME, LOCK_EX, &lock_fd);
    const char *fingerprint = etc_selection_fingerprint(arena);
    if (status < 0 || snapshot_is_current(snapshot->folder_fd, fingerprint, arena))
        return status;

    unlinkat(snapshot->folder_fd, FINGERPRINT_NAME, 0);
    etc_selection_init(&selection, arena);
    status = folder_prune(snapshot->folder_fd, "/etc", &selection);
    for (size_t i = 0; status == 0 && i < selection.count; i++)
        if (!entry_is_current(snapshot->folder_fd, selection.entries[i]))
            status = entry_write(snapshot->folder_fd, selection.entries[i]);
    etc_selection_done(&selection);
    if (status == 0 && fingerprint != NULL)
        file_create(snapshot->folder_fd, FINGERPRINT_NAME, 0600, fingerprint, strlen(fingerprint));
    return status;
}

/* Returns whether any watched path has changed since the last call. */
static bool host_has_changed(struct etc_snapshot *snapshot)
{
    bool has_changed = false;

    for (size_t i = 0; i < COUNT_OF(watched_paths); i++) {
        struct stat facts = {0};

        stat(watched_paths[i], &facts);
        has_changed |= !file_is_unchanged(&snapshot->watched[i], &facts);
        file_remember(&snapshot->watched[i], &facts);
    }
    return has_changed;
}

/* Takes the folder's name. */
static int snapshot_open(struct etc_snapshot *snapshot, char *folder)
{
    free(TAKE(snapshot->folder, folder));
    free(TAKE(snapshot->path, string_format("%s/etc", folder)));
    fd_release(&snapshot->folder_fd);
    fd_release(&snapshot->users_lock_fd);

    int status = folder_make(AT_FDCWD, folder, 0700);
    if (status < 0)
        return status;
    snapshot->folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    status = snapshot->folder_fd < 0 ? errno_status(-1)
                                     : lock_take(snapshot->folder_fd, USERS_LOCK_NAME, LOCK_SH,
                                                 &snapshot->users_lock_fd);
    if (status < 0)
        return status;

    futimens(snapshot->folder_fd, NULL);
    return snapshot_update(snapshot);
}

/* A container gets a new host name each time, so snapshots would otherwise pile up. */
static void unused_snapshots_remove(const char *parent, struct arena *arena)
{
    struct string_list names = {0};

    folder_list(AT_FDCWD, parent, arena, FOLDER_ENTRIES_MAX, &names.items, &names.count);
    for (size_t i = 0; i < names.count; i++) {
        const char *folder = path_join(parent, names.items[i], arena);
        AUTO_FD int lock_fd = -1;
        struct stat facts;

        if (stat(folder, &facts) == 0 && time(NULL) - facts.st_mtime > UNUSED_SECONDS_MAX &&
            lock_take(AT_FDCWD, path_join(folder, USERS_LOCK_NAME, arena), LOCK_EX | LOCK_NB,
                      &lock_fd) == 0)
            tree_remove(AT_FDCWD, folder);
    }
}

static int cached_open(struct etc_snapshot *snapshot, const char *cache_path)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *parent = path_join(cache_path, "etc", arena);
    struct utsname system;

    uname(&system);
    unused_snapshots_remove(parent, arena);
    return snapshot_open(snapshot, string_format("%s/host-%s", parent, system.nodename));
}

static int temporary_open(struct etc_snapshot *snapshot)
{
    const char *parent = getenv("TMPDIR");
    AUTO_FREE char *folder =
        string_format("%s/sandgate-etc-XXXXXX", parent != NULL && *parent == '/' ? parent : "/tmp");

    if (mkdtemp(folder) == NULL)
        return errno_status(-1);
    snapshot->is_temporary = true;
    return snapshot_open(snapshot, TAKE_POINTER(folder));
}

int etc_snapshot_new(const char *cache_path, struct etc_snapshot **ret_snapshot,
                     struct error *error)
{
    struct etc_snapshot *snapshot = memory_new(sizeof(*snapshot));

    snapshot->folder_fd = snapshot->users_lock_fd = -1;
    host_has_changed(snapshot);

    int status = cache_path != NULL ? cached_open(snapshot, cache_path) : -ENOENT;
    if (status < 0)
        status = temporary_open(snapshot);
    if (status < 0) {
        etc_snapshot_free(snapshot);
        return error_set_file(error, "copy the packages' settings to",
                              cache_path != NULL ? cache_path : "$TMPDIR", status);
    }
    *ret_snapshot = snapshot;
    return 0;
}

void etc_snapshot_free(struct etc_snapshot *snapshot)
{
    if (snapshot == NULL)
        return;
    if (snapshot->is_temporary)
        tree_remove(AT_FDCWD, snapshot->folder);
    fd_release(&snapshot->folder_fd);
    fd_release(&snapshot->users_lock_fd);
    free(snapshot->folder);
    free(snapshot->path);
    free(snapshot);
}

const char *etc_snapshot_path(const struct etc_snapshot *snapshot)
{
    return snapshot->path;
}

void etc_snapshot_refresh(struct etc_snapshot *snapshot)
{
    int status = host_has_changed(snapshot) ? snapshot_update(snapshot) : 0;

    if (status < 0)
        log_line("Jobs may miss a new package's settings, because %s cannot be updated: %s.",
                 snapshot->path, strerror(-status));
}
