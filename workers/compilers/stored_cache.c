#include "workers/compilers/stored_cache.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/identifier.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/removal.h"
#include "base/text.h"
#include "proto/model/result.h"
#include "workers/plan/stamp.h"

#define FILES_NAME "files"
#define RECORD_NAME "record"
#define RECORD_BYTES_MAX (16 * MIB)
#define CACHES_MAX 10000
#define RANDOM_SIZE 13
/* A sandbox's user may be any user of the host, so everyone may read the files. */
#define FILE_MODE 0644
#define FOLDER_MODE 0755

struct candidate {
    const char *folder;
    uint64_t bytes;
    time_t used_seconds; /* This is 0 for a cache that is incomplete or out of date. */
};

/* Returns a descriptor that holds the lock, or a negative errno. */
static int folder_lock(const char *folder, int operation)
{
    AUTO_FD int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 || flock(fd, operation | LOCK_NB) < 0 ? errno_status(-1) : TAKE_FD(fd);
}

static const PbCacheRecord *record_read(const char *folder, struct arena *arena)
{
    char *packed = NULL;
    size_t size = 0;

    if (file_read(AT_FDCWD, path_join(folder, RECORD_NAME, arena), arena, RECORD_BYTES_MAX, &packed,
                  &size) < 0)
        return NULL;
    return message_unpack(arena, PB_CACHE_RECORD, bytes_of(packed, size));
}

static bool record_is_current(const PbCacheRecord *record)
{
    return record != NULL &&
           text_equal(record->stamp, stamp_of_paths(record->inputs, record->n_inputs).digest);
}

static struct stored_cache *folder_open(const char *folder)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FD int lock_fd = folder_lock(folder, LOCK_SH);
    const PbCacheRecord *record = lock_fd >= 0 ? record_read(folder, arena) : NULL;
    const char *files_path = path_canonical(path_join(folder, FILES_NAME, arena), arena);

    if (files_path == NULL || !record_is_current(record))
        return NULL;

    struct stored_cache *cache = arena_take(arena, sizeof(*cache));
    futimens(lock_fd, NULL);
    *cache = (struct stored_cache){TAKE_POINTER(arena), TAKE_FD(lock_fd), files_path, record};
    return cache;
}

struct stored_cache *stored_cache_open(const char *parent, const char *key)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct stored_cache *cache = NULL;
    struct string_list names = {0};

    folder_list(AT_FDCWD, parent, arena, CACHES_MAX, &names.items, &names.count);
    for (size_t i = 0; cache == NULL && i < names.count; i++)
        if (text_starts_with(names.items[i], key))
            cache = folder_open(path_join(parent, names.items[i], arena));
    return cache;
}

void stored_cache_close(struct stored_cache *cache)
{
    if (cache == NULL)
        return;
    fd_release(&cache->lock_fd);
    arena_free(cache->arena);
}

static struct candidate candidate_of(const char *folder, struct arena *arena)
{
    const PbCacheRecord *record = record_read(folder, arena);
    struct stat facts = {0};

    if (record_is_current(record))
        stat(folder, &facts);
    return (struct candidate){folder, record != NULL ? record->bytes : 0, facts.st_mtime};
}

static int candidates_compare(const void *left, const void *right)
{
    time_t first = ((const struct candidate *)left)->used_seconds;
    time_t second = ((const struct candidate *)right)->used_seconds;

    return (first > second) - (first < second);
}

/* The record goes first, so that a cache which is half removed is never used. */
static bool folder_evict(const char *folder)
{
    AUTO_FD int lock_fd = folder_lock(folder, LOCK_EX);

    if (lock_fd < 0)
        return false;
    unlinkat(lock_fd, RECORD_NAME, 0);
    return tree_remove(AT_FDCWD, folder) == 0;
}

static int room_make(const char *parent, uint64_t allowed_bytes, struct arena *arena)
{
    struct string_list names = {0};
    uint64_t bytes = 0;
    int status = folder_list(AT_FDCWD, parent, arena, CACHES_MAX, &names.items, &names.count);
    struct candidate *all = arena_take(arena, (names.count + 1) * sizeof(*all));

    for (size_t i = 0; i < names.count; i++) {
        all[i] = candidate_of(path_join(parent, names.items[i], arena), arena);
        bytes += all[i].bytes;
    }
    qsort(all, names.count, sizeof(*all), candidates_compare);
    for (size_t i = 0; i < names.count; i++)
        if ((bytes > allowed_bytes || all[i].used_seconds == 0) && folder_evict(all[i].folder))
            bytes -= all[i].bytes;
    return bytes > allowed_bytes ? -EDQUOT : status;
}

static int regular_write(const char *path, int contents_fd, size_t size)
{
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
    int status = fd < 0 ? errno_status(fd) : fd_copy(contents_fd, fd, size);

    return status < 0 ? status : errno_status(fchmod(fd, FILE_MODE));
}

/* The manifest comes from a sandbox. With no links and no "..", its paths stay in the folder. */
static int files_write(const struct cache_delivery *delivery, const char *folder,
                       PbCacheRecord *record, struct arena *arena)
{
    const PbManifest *manifest = delivery->manifest;
    int status = errno_status(lseek(delivery->contents_fd, 0, SEEK_SET));

    for (size_t i = 0; status == 0 && i < manifest->n_files; i++) {
        const PbFile *file = manifest->files[i];

        if (file->error_number != 0 || file->path_bytes.len > 0 || path_climbs(file->path) ||
            !path_is_within(file->path, manifest->files[0]->path))
            return -EBADMSG;

        char *name = file->path + strlen(manifest->files[0]->path);
        const char *path = arena_format(arena, "%s/" FILES_NAME "%s", folder, name);
        if (file_is_kind(file, FILE_KIND_FOLDER)) {
            status = errno_status(mkdir(path, FOLDER_MODE) < 0 ? -1 : chmod(path, FOLDER_MODE));
        } else if (file_is_kind(file, FILE_KIND_FILE) && *name == '/') {
            status = regular_write(path, delivery->contents_fd, file->size);
            ARENA_APPEND(arena, record->files, record->n_files, name + 1);
        } else {
            return -EBADMSG;
        }
    }
    return status;
}

static int files_flush(const char *folder, const PbCacheRecord *record, struct arena *arena)
{
    for (size_t i = 0; i < record->n_files; i++) {
        AUTO_FD int fd = open(arena_format(arena, "%s/" FILES_NAME "/%s", folder, record->files[i]),
                              O_RDONLY | O_CLOEXEC);

        if (fd < 0 || fsync(fd) < 0)
            return errno_status(-1);
    }
    return 0;
}

static int folder_fill(const struct cache_delivery *delivery, const char *folder,
                       PbCacheRecord *record, struct arena *arena)
{
    int status = errno_status(mkdir(folder, FOLDER_MODE));
    AUTO_FD int lock_fd = status < 0 ? status : folder_lock(folder, LOCK_SH);

    status = lock_fd < 0 ? lock_fd : files_write(delivery, folder, record, arena);
    if (status == 0)
        status = files_flush(folder, record, arena);
    if (status < 0)
        return status;

    Bytes packed = message_pack(arena, record);
    return file_replace(path_join(folder, RECORD_NAME, arena), FILE_MODE, packed.data, packed.len);
}

int stored_cache_add(const struct cache_delivery *delivery)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbCacheRecord record = delivery->record;
    char random[RANDOM_SIZE];

    record.bytes = files_chunked_bytes(delivery->manifest->files, delivery->manifest->n_files);
    if (record.bytes > delivery->budget_bytes)
        return -EDQUOT;

    /* Workers that share the folder take turns, so that together they keep to the budget. */
    int status = folder_make(AT_FDCWD, delivery->parent, S_IRWXU);
    AUTO_FD int parent_fd = open(delivery->parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (status == 0)
        status = errno_status(parent_fd < 0 ? -1 : flock(parent_fd, LOCK_EX));
    if (status == 0)
        status = room_make(delivery->parent, delivery->budget_bytes - record.bytes, arena);
    if (status < 0)
        return status;

    identifier_random(random, sizeof(random));
    const char *folder = arena_format(arena, "%s/%s-%s", delivery->parent, delivery->key, random);
    status = folder_fill(delivery, folder, &record, arena);
    if (status < 0)
        tree_remove(AT_FDCWD, folder);
    return status;
}
