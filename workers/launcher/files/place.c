#include "workers/launcher/files/place.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "proto/message.h"
#include "proto/model/result.h"
#include "workers/launcher/files/atomic_file.h"
#include "workers/launcher/protocol/step.h"

#define FILE_MODE 0644
#define FOLDER_MODE 0755

int plan_read(int fd, struct arena *arena, PbPlan **ret_plan)
{
    struct stat facts;

    if (fstat(fd, &facts) < 0)
        return -errno;
    void *packed = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (packed == MAP_FAILED)
        return -errno;

    /* The mapping is never removed, because this process soon calls exec or exits. */
    *ret_plan = message_unpack(arena, PB_PLAN, bytes_of(packed, (size_t)facts.st_size));
    return *ret_plan != NULL ? 0 : -EBADMSG;
}

static int home_repair(const char *home, int problem)
{
    if (problem == -ENOENT)
        return folder_make(AT_FDCWD, home, FOLDER_MODE);
    return problem == -EACCES ? errno_status(chmod(home, S_IRWXU)) : problem;
}

/* The home may not be usable. An image need not have the folder that it names, and an earlier job
 * may have locked, removed or replaced it. */
int home_enter(const PbPlan *plan)
{
    int status = errno_status(chdir(plan->home));

    if (status < 0 && home_repair(plan->home, status) == 0)
        status = errno_status(chdir(plan->home));
    if (status < 0 && !text_is_empty(plan->fallback_home))
        status = errno_status(chdir(plan->fallback_home));
    return status;
}

static int content_write(const PbFile *file, int contents_fd, int fd)
{
    Bytes content = bytes_or_text(file->content_bytes, file->content);

    return file->chunked ? fd_copy(contents_fd, fd, file->size)
                         : fd_write_all(fd, content.data, content.len);
}

static int regular_create(const PbFile *file, const char *path, int contents_fd)
{
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          file->mode != 0 ? file->mode : FILE_MODE);

    return fd < 0 ? errno_status(fd) : content_write(file, contents_fd, fd);
}

/* In a held sandbox, the file may exist already and other jobs may be reading it, so it is replaced
 * atomically. */
static int regular_replace(const PbFile *file, const char *path, int contents_fd)
{
    enum atomic_file_mode mode = text_equal(file->if_exists, FILE_APPEND) ? ATOMIC_FILE_APPEND
                                 : text_equal(file->if_exists, FILE_OVERWRITE)
                                     ? ATOMIC_FILE_OVERWRITE
                                     : ATOMIC_FILE_REPLACE;
    AUTO_ATOMIC_FILE struct atomic_file atomic;
    uint64_t size;
    int status = atomic_file_open(&atomic, path, mode);

    if (status == 0)
        status = content_write(file, contents_fd, atomic.fd);
    return status < 0 ? status : atomic_file_commit(&atomic, file->mode, &size);
}

static int file_place(const PbFile *file, const char *path, int contents_fd, bool replaces)
{
    /* A compiler's cache has hundreds of links, and most are in a folder that exists already. */
    if (file_is_kind(file, FILE_KIND_LINK) && symlink(file->link_target, path) == 0)
        return 0;

    int status = folder_make_parents(AT_FDCWD, path, FOLDER_MODE);
    if (status < 0)
        return status;

    /* A folder always stays writable by its owner, or the files that follow could not be put in
     * it. */
    if (file_is_kind(file, FILE_KIND_FOLDER))
        return folder_make(AT_FDCWD, path, file->mode != 0 ? file->mode | S_IRWXU : FOLDER_MODE);
    if (file_is_kind(file, FILE_KIND_LINK))
        return errno_status(symlink(file->link_target, path));
    return (replaces ? regular_replace : regular_create)(file, path, contents_fd);
}

/* A file may be one that the job can write but does not own, so a failure is ignored. */
static void times_set(const PbPlan *plan, struct arena *arena)
{
    for (size_t i = 0; i < plan->n_files; i++)
        file_apply_time(plan->files[i], AT_FDCWD, file_path(plan->files[i], arena));
}

int place_files(const PbPlan *plan, const int fds[JOB_FD_COUNT], struct failure *failure)
{
    AUTO_ARENA struct arena *arena = arena_new();
    int status = 0;

    for (size_t i = 0; status == 0 && i < plan->n_files + plan->n_built; i++) {
        const PbFile *file = i < plan->n_files ? plan->files[i] : plan->built[i - plan->n_files];
        const char *path = file_path(file, arena);
        int contents_fd = fds[i < plan->n_files ? JOB_FD_FILES : JOB_FD_BUILT];

        status = file_place(file, path, contents_fd, plan->replaces_files);
        if (status == -EEXIST && plan->replaces_files)
            status = unlink(path) < 0 ? -errno : file_place(file, path, contents_fd, true);
        failure_note(failure, status, "create", file->path);
    }
    /* This comes last, because putting a file in a folder changes the folder's time. */
    if (status == 0)
        times_set(plan, arena);
    return status;
}
