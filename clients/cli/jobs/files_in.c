#include "clients/cli/jobs/files_in.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "proto/message.h"
#include "proto/model/result.h"

#define DEPTH_MAX 128
#define FOLDER_ENTRIES_MAX 1000000

/* This pairs a local path with its destination in the sandbox. */
struct item {
    struct submission *submission;
    const char *local;
    char *path;
    int depth;
};

static int item_add(const struct item *item, struct error *error);

static int folder_add(const struct item *item, PbFile *file, struct error *error)
{
    struct arena *arena = item->submission->arena;
    char **names = NULL;
    size_t count = 0;

    int status = item->depth < DEPTH_MAX
                     ? folder_list(AT_FDCWD, item->local, arena, FOLDER_ENTRIES_MAX, &names, &count)
                     : -ELOOP;
    if (status < 0)
        return error_set_file(error, "read", item->local, status);

    file->kind = FILE_KIND_FOLDER;
    submission_add_file(item->submission, file);
    for (size_t i = 0; status == 0 && i < count; i++) {
        struct item child = {item->submission, path_join(item->local, names[i], arena),
                             path_join(item->path, names[i], arena), item->depth + 1};
        status = item_add(&child, error);
    }
    return status;
}

static int link_add(const struct item *item, PbFile *file, struct error *error)
{
    char target[PATH_MAX];
    ssize_t length = readlink(item->local, target, sizeof(target));

    if (length < 0)
        return error_set_file(error, "read", item->local, -errno);

    file->kind = FILE_KIND_LINK;
    file->link_target = arena_copy(item->submission->arena, target, (size_t)length);
    submission_add_file(item->submission, file);
    return 0;
}

/* Adds a file's content. Pipes and files in /proc or /sys do not report their size, so they are
 * read at once like small files. */
static int content_add(const struct item *item, PbFile *file, const struct stat *facts,
                       struct error *error)
{
    struct submission *submission = item->submission;
    char *content = NULL;
    size_t size = 0;

    /* A request cannot express a size this large, and no setting allows it. */
    if (facts->st_size > UINT32_MAX)
        return error_set(error, ERROR_TOO_LARGE, item->local, "bounds.input", "Split the file");

    int status = errno_status(access(item->local, R_OK));
    if (status == 0 &&
        submission->inline_file_bytes + (size_t)facts->st_size > INLINE_INPUT_BYTES) {
        file->size = (uint32_t)facts->st_size;
        submission_add_local_file(submission, file, item->local);
        return 0;
    }
    if (status == 0)
        status = file_read(AT_FDCWD, item->local, submission->arena, GIB, &content, &size);
    if (status == -EFBIG)
        return error_set(error, ERROR_TOO_LARGE, item->local, "1GiB",
                         "Save it as a file first, or send it on standard input");
    if (status < 0)
        return error_set_file(error, "read", item->local, status);

    file->content_bytes = bytes_of(content, size);
    submission_add_file(submission, file);
    return 0;
}

static int item_add(const struct item *item, struct error *error)
{
    PbFile *file = pb_file_new(item->submission->arena);
    struct stat facts;

    if (fstatat(AT_FDCWD, item->local, &facts, item->depth > 0 ? AT_SYMLINK_NOFOLLOW : 0) < 0)
        return error_set_file(error, "read", item->local, -errno);

    file_set_path(file, item->path, item->submission->arena);
    file_set_attributes(file, &facts);
    if (S_ISDIR(facts.st_mode))
        return folder_add(item, file, error);
    if (S_ISLNK(facts.st_mode))
        return link_add(item, file, error);
    if (S_ISREG(facts.st_mode) || item->depth == 0)
        return content_add(item, file, &facts, error);
    return error_set(error, ERROR_INVALID_VALUE, item->local, "is not a file, a folder or a link",
                     "Move it out of the folder that is being sent");
}

char *path_last_part(const char *path, struct arena *arena)
{
    size_t end = strlen(path);

    while (end > 1 && path[end - 1] == '/')
        end--;

    char *trimmed = arena_copy(arena, path, end);
    char *slash = strrchr(trimmed, '/');
    char *name = slash != NULL ? slash + 1 : trimmed;
    return text_is_empty(name) || text_equal(name, "..") ? "." : name;
}

int files_in_add_at(struct submission *submission, const char *local, const char *path,
                    struct error *error)
{
    return item_add(&(struct item){submission, local, (char *)path}, error);
}

int files_in_add(struct submission *submission, const char *argument, struct error *error)
{
    struct arena *arena = submission->arena;
    char *local = arena_string(arena, argument);
    char *colon = access(local, F_OK) == 0 ? NULL : strrchr(local, ':');
    struct item item = {.submission = submission, .local = local};

    if (colon != NULL) {
        *colon = '\0';
        item.path = colon + 1;
    }
    if (text_is_empty(item.path))
        item.path = local[0] == '/' || path_climbs(local) ? path_last_part(local, arena) : local;
    else if (text_ends_with(item.path, "/"))
        item.path = path_join(item.path, path_last_part(local, arena), arena);
    return item_add(&item, error);
}
