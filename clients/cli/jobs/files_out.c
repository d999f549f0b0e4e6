#include "clients/cli/jobs/files_out.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/identifier.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/model/result.h"

#define SANDBOX_PREFIX "/sandbox/"

/* Maps a sandbox path to a local one. /sandbox becomes the folder itself, and /tmp/x becomes
 * tmp/x. */
static const char *local_path_of(const char *path)
{
    if (text_equal(path, "/sandbox"))
        return ".";
    if (text_starts_with(path, SANDBOX_PREFIX))
        path += strlen(SANDBOX_PREFIX);
    return path + strspn(path, "/");
}

static int folder_enter(int *fd, const char *name)
{
    if (text_is_empty(name))
        return 0;
    if (mkdirat(*fd, name, ACCESSPERMS) < 0 && errno != EEXIST)
        return -errno;

    int inner_fd = openat(*fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (inner_fd < 0)
        return errno_status(inner_fd);

    fd_release(fd);
    *fd = inner_fd;
    return 0;
}

/* Writes a temporary file and renames it, so that an existing link with that name is replaced and
 * not followed. */
static int content_save(int folder_fd, const char *name, const PbFile *file)
{
    char temporary[] = ".sandgate-XXXXXXXXXXXX";
    size_t kept = strlen(".sandgate-");

    identifier_random(temporary + kept, sizeof(temporary) - kept);
    int status = file_create(folder_fd, temporary, (file->mode & ACCESSPERMS) | S_IRUSR,
                             file->content_bytes.data, file->content_bytes.len);
    file_apply_time(file, folder_fd, temporary);
    if (status == 0)
        status = errno_status(renameat(folder_fd, temporary, folder_fd, name));
    if (status < 0)
        unlinkat(folder_fd, temporary, 0);
    return status;
}

static int file_save(const char *folder, const PbFile *file)
{
    AUTO_ARENA struct arena *arena = arena_new();
    AUTO_FD int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    char *rest = arena_string(arena, local_path_of(file_path(file, arena)));
    char *name = strsep(&rest, "/");
    int status = errno_status(fd);

    for (; status == 0 && rest != NULL; name = strsep(&rest, "/"))
        status = folder_enter(&fd, name);
    if (status < 0)
        return status;
    return file_is_kind(file, FILE_KIND_FOLDER) ? folder_enter(&fd, name)
                                                : content_save(fd, name, file);
}

static bool file_climbs(const PbFile *file)
{
    AUTO_ARENA struct arena *arena = arena_new();

    return path_climbs(file_path(file, arena));
}

bool files_out_are_incomplete(const PbResult *result, bool counts_missing)
{
    for (size_t i = 0; i < result->n_files; i++) {
        uint32_t number = result->files[i]->error_number;

        if (number != 0 ? number != ENOENT || counts_missing : file_climbs(result->files[i]))
            return true;
    }
    return false;
}

int files_out_save(const PbResult *result, const char *folder, struct error *error)
{
    int status = result->n_files > 0 ? folder_make(AT_FDCWD, folder, ACCESSPERMS) : 0;

    if (status < 0)
        return error_set_file(error, "create", folder, status);

    for (size_t i = 0; i < result->n_files; i++) {
        const PbFile *file = result->files[i];
        int saved = 0;

        if (file->error_number != 0)
            log_line("Cannot fetch '%s': %s.", file->path, strerror((int)file->error_number));
        else if (file_climbs(file))
            log_line("'%s' was not saved. Fetch it by a path without '..'.", file->path);
        else if (file_is_kind(file, FILE_KIND_LINK))
            log_line("'%s' was not saved: it is a link to '%s'.", file->path, file->link_target);
        else
            saved = file_save(folder, file);

        if (saved < 0 && status == 0)
            status = error_set_file(error, "save", local_path_of(file->path), saved);
    }
    return status;
}
