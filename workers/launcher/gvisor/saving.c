#include "workers/launcher/gvisor/saving.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "workers/launcher/disk/memory_image.h"
#include "workers/launcher/disk/quota.h"
#include "workers/launcher/gvisor/image_version.h"
#include "workers/launcher/protocol/step.h"

#define FILES_MAX 64

static const char *reason_of(const struct failure *failure, struct arena *arena)
{
    if (text_equal(failure->step, STEP_GVISOR))
        return arena_string(arena, failure->path);
    return arena_format(arena, "the worker could not %s (%s)", failure->step,
                        strerror(failure->error_number));
}

void saving_note_loss(int folder_fd, const struct failure *failure)
{
    AUTO_ARENA struct arena *arena = arena_new();

    memory_image_write_loss(folder_fd, MEMORY_STOPPED_PATH, reason_of(failure, arena));
}

/* Returns NULL, or the reason why the processes were lost. */
static const char *processes_restore(struct supervisor *supervisor, int folder_fd,
                                     struct arena *arena)
{
    const char *reason = memory_image_read_loss(folder_fd, MEMORY_STOPPED_PATH, arena);
    struct failure failure;

    if (reason != NULL)
        return reason;
    if (failure_note(&failure, memory_image_stage(folder_fd, MEMORY_STOPPED_PATH),
                     "read the memory image", NULL) < 0 ||
        supervisor_start(supervisor, START_RESTORED, &failure) < 0)
        return reason_of(&failure, arena);
    return NULL;
}

/* The files are about to change, so the image must go, even if the disk has no room for a note. */
static int image_retire(int folder_fd, const char *reason)
{
    return memory_image_write_loss(folder_fd, MEMORY_STOPPED_PATH, text_or_empty(reason)) == 0
               ? 0
               : memory_image_remove(folder_fd, MEMORY_STOPPED_PATH);
}

/* If a new kernel does not start either, the fault was not the image's, and the image is kept. */
int saving_start(struct supervisor *supervisor, int folder_fd, struct report *report)
{
    AUTO_ARENA struct arena *arena = arena_new();
    bool has_image = memory_image_exists(folder_fd, MEMORY_STOPPED_PATH);
    const char *reason = has_image ? processes_restore(supervisor, folder_fd, arena) : NULL;
    int status = 0;

    memory_image_unstage(folder_fd);
    if (!has_image || reason != NULL)
        status = supervisor_start(supervisor, START_NEW, &report->failure);
    if (status == 0 && has_image)
        status = failure_note(&report->failure, image_retire(folder_fd, reason),
                              "replace the memory image", NULL);
    if (status < 0)
        return status;

    *report = supervisor_ready_report(supervisor);
    if (reason != NULL)
        failure_note_gvisor(&report->failure, reason);
    supervisor->has_processes = has_image && reason == NULL;
    return 0;
}

static int files_write(const struct supervisor *supervisor, int folder_fd)
{
    AUTO_FD int fd = openat(folder_fd, MEMORY_SAVING_PATH "/" IMAGE_FILES_NAME,
                            O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    int status = supervisor->files_bytes > IMAGE_FILES_BYTES_MAX ? -E2BIG : errno_status(fd);

    for (size_t i = 0; status == 0 && i < supervisor->files.count; i++)
        status =
            fd_write_all(fd, supervisor->files.items[i], strlen(supervisor->files.items[i]) + 1);
    return status;
}

/* Checkpoints and forks will share these files, so no runsc may be able to change them. */
static int files_seal(int folder_fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list names = {0};
    struct stat facts;
    int status =
        folder_list(folder_fd, MEMORY_SAVING_PATH, arena, FILES_MAX, &names.items, &names.count);

    for (size_t i = 0; status == 0 && i < names.count; i++) {
        const char *path = path_join(MEMORY_SAVING_PATH, names.items[i], arena);

        if (fstatat(folder_fd, path, &facts, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(facts.st_mode))
            return -EINVAL;
        if (fchownat(folder_fd, path, geteuid(), getegid(), AT_SYMLINK_NOFOLLOW) < 0 ||
            fchmodat(folder_fd, path, 0444, 0) < 0)
            status = -errno;
    }
    return status;
}

/* Returns -EBUSY if the kernel runs on. */
static int image_save(struct supervisor *supervisor, const struct disk_watch *disk,
                      struct failure *failure)
{
    struct runsc *runsc = &supervisor->runsc;
    int64_t free_bytes = quota_available(disk->folder_fd, &disk->parameters).of[DISK_BYTES];

    if (!text_is_empty(supervisor->obstacle)) {
        failure_note_gvisor(failure, supervisor->obstacle);
        return -EBUSY;
    }
    if (free_bytes < (int64_t)runsc_guest_bytes(runsc)) {
        failure_note_gvisor(failure, "the worker's disk had no room for their memory");
        return -EBUSY;
    }
    if (failure_note(failure, files_write(supervisor, disk->folder_fd),
                     "list the files that they use", NULL) < 0)
        return -EBUSY;

    int status = runsc_save(runsc, failure);
    if (status == -EBUSY)
        return status;
    runsc_stop(runsc);
    return status < 0
               ? status
               : failure_note(failure, files_seal(disk->folder_fd), "keep the memory image", NULL);
}

/* A loss that no job has been told of is passed on to checkpoints, forks and the next start. */
static void earlier_loss_stage(int folder_fd, struct arena *arena)
{
    const char *reason = memory_image_read_loss(folder_fd, MEMORY_STOPPED_PATH, arena);

    if (reason != NULL && !memory_image_expects_loss(folder_fd))
        memory_image_stage_loss(folder_fd, reason);
}

bool saving_stage(struct supervisor *supervisor, const struct disk_watch *disk)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct failure failure = {0};
    int status = -EBUSY;

    supervisor_quiesce(supervisor);
    if (supervisor->is_lost)
        status = runsc_explain(&supervisor->runsc, &failure);
    else if (supervisor->has_processes)
        status = image_save(supervisor, disk, &failure);
    if (status == 0)
        return true;

    if (supervisor->has_processes)
        memory_image_stage_loss(disk->folder_fd, reason_of(&failure, arena));
    else
        earlier_loss_stage(disk->folder_fd, arena);
    if (status == -EBUSY) {
        supervisor_continue(supervisor);
        return false;
    }
    runsc_stop(&supervisor->runsc);
    supervisor->is_lost = true;
    if (supervisor->has_processes)
        saving_note_loss(disk->folder_fd, &failure);
    return false;
}

void saving_stop(struct supervisor *supervisor, struct disk_watch *disk)
{
    int folder_fd = disk->folder_fd;
    bool has_image = saving_stage(supervisor, disk);
    struct failure failure;

    runsc_stop(&supervisor->runsc);
    if (!memory_image_exists(folder_fd, MEMORY_SAVING_PATH)) {
        if (!supervisor->is_lost)
            memory_image_remove(folder_fd, MEMORY_STOPPED_PATH);
        return;
    }
    disk_watch_accept(disk);
    if (has_image && memory_image_bytes(folder_fd, MEMORY_SAVING_PATH) > disk->room.of[DISK_BYTES])
        memory_image_stage_loss(folder_fd, "their memory did not fit in the sandbox's disk limit");

    /* The image is useless unless the files that it was saved with are on the disk too. */
    int status = errno_status(syncfs(folder_fd));
    if (status == 0)
        status = memory_image_copy(folder_fd, MEMORY_SAVING_PATH, folder_fd, MEMORY_STOPPED_PATH);
    memory_image_unstage(folder_fd);
    if (failure_note(&failure, status, "keep the memory image", NULL) < 0)
        saving_note_loss(folder_fd, &failure);
}
