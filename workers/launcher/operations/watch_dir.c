/* Carries out WatchDir, with inotify. */
#include <arpa/inet.h>
#include <sys/inotify.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/message.h"
#include "workers/launcher/files/atomic_file.h"
#include "workers/launcher/files/walk.h"
#include "workers/launcher/operations/file_call.h"

#define FOLDERS_MAX 20000
#define READ_BYTES (64 * KIB)
#define WATCHED_EVENTS                                                                         \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF | \
     IN_ONLYDIR | IN_EXCL_UNLINK)

static const struct {
    uint32_t mask;
    char *change;
} changes[] = {
    {IN_CREATE | IN_MOVED_TO, "created"},
    {IN_DELETE | IN_MOVED_FROM, "removed"},
    {IN_MODIFY, "written"},
    {IN_ATTRIB, "attributes"},
};

struct folder {
    int descriptor;
    char *prefix; /* Its path from the root, with a slash at the end. It is empty for the root. */
};

struct watcher {
    const char *root;
    const PbWatchDirRequest *request;
    int fd;
    struct folder folders[FOLDERS_MAX]; /* The root is the first. */
    size_t folder_count;
    bool has_begun;
    /* These are from the latest atomic writes: the inode of a file with no name, and the cookie of
     * the rename that put one in another's place. */
    ino_t unnamed_inode;
    uint32_t overwrite_cookie;
    bool overwrites_nothing;
    int status; /* The first failure, which ends the watch. */
};

/* A walk of a folder that has just been found. */
struct discovery {
    struct watcher *watcher;
    const char *prefix;
};

static void event_send(struct watcher *watcher, char *change, const char *path, bool is_folder,
                       char *cause)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbFileEvent *event = pb_file_event_new(arena);

    event->change = change;
    event->path = text_from_bytes(arena, path, strlen(path));
    event->is_folder = is_folder;
    event->cause = cause;
    if (watcher->request->details)
        entry_describe(path_join(watcher->root, path, arena), arena, &event->entry);

    Bytes packed = message_pack(arena, event);
    uint32_t length = htonl((uint32_t)packed.len);
    if (watcher->status == 0)
        watcher->status = fd_write_all(STDOUT_FILENO, &length, sizeof(length));
    if (watcher->status == 0)
        watcher->status = fd_write_all(STDOUT_FILENO, packed.data, packed.len);
}

static struct folder *folder_find(struct watcher *watcher, int descriptor)
{
    for (size_t i = 0; i < watcher->folder_count; i++)
        if (watcher->folders[i].descriptor == descriptor)
            return &watcher->folders[i];
    return NULL;
}

static int folder_add(struct watcher *watcher, const char *prefix)
{
    AUTO_FREE char *path = string_format("%s/%s.", watcher->root, prefix);
    int descriptor = inotify_add_watch(watcher->fd, path, WATCHED_EVENTS);

    if (descriptor < 0)
        return errno_status(descriptor);
    if (folder_find(watcher, descriptor) != NULL)
        return 0;
    if (watcher->folder_count == FOLDERS_MAX)
        return -EMFILE;
    watcher->folders[watcher->folder_count++] = (struct folder){descriptor, string_copy(prefix)};
    return 0;
}

/* A folder beneath the root may have gone already, or may be closed to the job's user. */
static void inner_folder_add(struct watcher *watcher, const char *prefix)
{
    int status = folder_add(watcher, prefix);

    if (watcher->status == 0 && status != -ENOENT && status != -ENOTDIR && status != -EACCES)
        watcher->status = status;
}

static void folders_remove(struct watcher *watcher, const char *prefix)
{
    for (size_t i = watcher->folder_count; i-- > 1;) {
        struct folder *folder = &watcher->folders[i];

        if (!text_starts_with(folder->prefix, prefix))
            continue;
        inotify_rm_watch(watcher->fd, folder->descriptor);
        free(folder->prefix);
        *folder = watcher->folders[--watcher->folder_count];
    }
}

/* What a new folder already holds was made before we watched it, so it is reported here. */
static void on_discovered(void *context, const struct walk_entry *entry)
{
    const struct discovery *discovery = context;
    AUTO_ARENA struct arena *arena = arena_new();
    const char *path = arena_format(arena, "%s%s", discovery->prefix, entry->path);
    bool is_folder = S_ISDIR(entry->facts.st_mode);

    if (is_folder)
        inner_folder_add(discovery->watcher, arena_format(arena, "%s/", path));
    if (discovery->watcher->has_begun)
        event_send(discovery->watcher, "created", path, is_folder,
                   S_ISREG(entry->facts.st_mode) && entry->facts.st_size > 0 ? "write" : "");
}

static void tree_discover(struct watcher *watcher, const char *prefix, struct arena *arena)
{
    const PbWatchDirRequest *request = watcher->request;
    struct walk walk = {on_discovered,
                        &(struct discovery){watcher, prefix},
                        {request->exclude, request->n_exclude}};

    walk_run(&walk, path_join(watcher->root, prefix, arena), "", arena);
    if (walk.is_over && watcher->status == 0)
        watcher->status = -EMFILE;
}

static char *cause_of(struct watcher *watcher, const char *path, const struct inotify_event *event,
                      struct arena *arena)
{
    struct stat facts;

    if ((event->mask & IN_MOVE) && event->cookie == watcher->overwrite_cookie)
        return watcher->overwrites_nothing ? "write" : "overwrite";
    if (event->mask & IN_MOVE)
        return "rename";
    if (!(event->mask & IN_CREATE) || watcher->unnamed_inode == 0 ||
        lstat(path_join(watcher->root, path, arena), &facts) < 0 ||
        facts.st_ino != watcher->unnamed_inode)
        return "";
    watcher->unnamed_inode = 0;
    return "write";
}

static void entry_change_handle(struct watcher *watcher, const char *prefix,
                                const struct inotify_event *event)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *path = arena_format(arena, "%s%s", prefix, event->name);
    const char *inner_prefix = arena_format(arena, "%s/", path);
    bool is_folder = (event->mask & IN_ISDIR) != 0;

    for (size_t i = 0; i < COUNT_OF(changes); i++)
        if (event->mask & changes[i].mask)
            event_send(watcher, changes[i].change, path, is_folder,
                       cause_of(watcher, path, event, arena));
    if (is_folder && (event->mask & (IN_DELETE | IN_MOVED_FROM)))
        folders_remove(watcher, inner_prefix);
    if (is_folder && watcher->request->recursive && (event->mask & (IN_CREATE | IN_MOVED_TO))) {
        inner_folder_add(watcher, inner_prefix);
        tree_discover(watcher, inner_prefix, arena);
    }
}

/* An atomic write has no name at first, and the kernel then reports it as "#" and its inode. */
static bool event_is_reported(const struct watcher *watcher, const struct folder *folder,
                              const struct inotify_event *event)
{
    struct string_list excluded = {watcher->request->exclude, watcher->request->n_exclude};

    if (event->len == 0 || text_starts_with(event->name, ATOMIC_FILE_PREFIX) ||
        walk_excludes(&excluded, event->name))
        return false;
    if (event->name[0] != '#' || !(event->mask & (IN_MODIFY | IN_ATTRIB)))
        return true;

    AUTO_FREE char *path = string_format("%s/%s%s", watcher->root, folder->prefix, event->name);
    return access(path, F_OK) == 0;
}

static void hidden_event_note(struct watcher *watcher, const struct inotify_event *event)
{
    if (event->len == 0)
        return;
    if (event->name[0] == '#')
        watcher->unnamed_inode = strtoull(event->name + 1, NULL, 10);
    if (text_starts_with(event->name, ATOMIC_FILE_PREFIX) && (event->mask & IN_MOVED_FROM)) {
        watcher->overwrite_cookie = event->cookie;
        watcher->overwrites_nothing = text_starts_with(event->name, ATOMIC_FILE_NEW_PREFIX);
        watcher->unnamed_inode = 0;
    }
}

static void event_handle(struct watcher *watcher, const struct inotify_event *event)
{
    const struct folder *folder = folder_find(watcher, event->wd);

    if (event->mask & IN_Q_OVERFLOW)
        watcher->status = -EOVERFLOW;
    else if (folder == watcher->folders && (event->mask & (IN_DELETE_SELF | IN_MOVE_SELF)))
        watcher->status = -ENOENT;
    else if (folder != NULL && event_is_reported(watcher, folder, event))
        entry_change_handle(watcher, folder->prefix, event);
    else
        hidden_event_note(watcher, event);
}

static void events_read(struct watcher *watcher)
{
    char buffer[READ_BYTES] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t size = TEMP_FAILURE_RETRY(read(watcher->fd, buffer, sizeof(buffer)));

    watcher->status = errno_status(size);
    for (ssize_t at = 0; at < size && watcher->status == 0;) {
        const struct inotify_event *event = (const struct inotify_event *)(buffer + at);

        event_handle(watcher, event);
        at += (ssize_t)(sizeof(*event) + event->len);
    }
}

int watch_dir_perform(struct file_call *call, const PbWatchDirRequest *request)
{
    AUTO_FD int fd = inotify_init1(IN_CLOEXEC);
    int status = errno_status(fd);
    struct watcher *watcher = arena_take(call->arena, sizeof(*watcher));

    watcher->root = call->path;
    watcher->request = request;
    watcher->fd = fd;
    watcher->status = status < 0 ? status : folder_add(watcher, "");
    if (watcher->status == 0 && request->recursive)
        tree_discover(watcher, "", call->arena);
    watcher->has_begun = true;
    event_send(watcher, "ready", "", true, "");
    while (watcher->status == 0)
        events_read(watcher);
    return watcher->status;
}
