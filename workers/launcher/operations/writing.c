/* WriteFile, Upload, EditFile and RemoveFile. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/removal.h"
#include "base/text.h"
#include "workers/launcher/inside/draft.h"
#include "workers/launcher/inside/regular.h"
#include "workers/launcher/operations/operation.h"

/* Changes take turns, or an edit could undo one that came between its reading and its writing. The
 * lock is on the sandbox's own /proc, which no job has a reason to lock. It lasts until we exit. */
static int turn_await(void)
{
    int fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return errno_status(fd < 0 ? fd : TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)));
}

static int file_write(struct operation *operation, Bytes content, bool appends, uint32_t mode)
{
    int status = operation->lacks_room
                     ? -EDQUOT
                     : folder_make_parents(AT_FDCWD, operation->path, ACCESSPERMS);
    if (status < 0)
        return status;

    AUTO_DRAFT struct draft draft;
    status = draft_open(&draft, operation->path, appends ? DRAFT_APPEND : DRAFT_OVERWRITE);
    if (status == 0)
        status = fd_write_all(draft.fd, content.data, content.len);
    return status < 0 ? status
                      : draft_commit(&draft, mode, &((PbFileChange *)operation->response)->size);
}

int write_file_perform(struct operation *operation)
{
    const PbWriteFileRequest *request = operation->request;
    int status = turn_await();

    return status < 0
               ? status
               : file_write(operation, bytes_or_text(request->content_bytes, request->content),
                            request->append, request->mode);
}

int upload_perform(struct operation *operation)
{
    const PbUploadRequest *request = operation->request;
    int status = turn_await();

    return status < 0 ? status : file_write(operation, request->content_bytes, false, 0);
}

static const uint8_t *text_find(Bytes content, const uint8_t *from, const char *text)
{
    return memmem(from, (size_t)(content.data + content.len - from), text, strlen(text));
}

static int edit_apply(struct operation *operation, Bytes content, Bytes *ret_edited)
{
    const PbEditFileRequest *request = operation->request;
    PbFileChange *change = operation->response;
    size_t new_length = strlen(request->new_text);
    uint8_t *edited = arena_take_raw(operation->arena, WHOLE_FILE_BYTES_MAX);
    const uint8_t *rest = content.data;
    size_t size = content.len;
    uint8_t *end = edited;

    for (const uint8_t *found; (found = text_find(content, rest, request->old_text)) != NULL;) {
        if ((size_t)(end - edited) + (size_t)(found - rest) + new_length > WHOLE_FILE_BYTES_MAX)
            return -EFBIG;
        end = mempcpy(mempcpy(end, rest, (size_t)(found - rest)), request->new_text, new_length);
        size -= (size_t)(found - rest) + strlen(request->old_text);
        rest = found + strlen(request->old_text);
        change->replacements++;
    }
    if ((size_t)(end - edited) + size > WHOLE_FILE_BYTES_MAX)
        return -EFBIG;

    memcpy(end, rest, size);
    *ret_edited = bytes_of(edited, (size_t)(end - edited) + size);
    return 0;
}

int edit_file_perform(struct operation *operation)
{
    const PbEditFileRequest *request = operation->request;
    AUTO_FD int fd = -1;
    struct stat facts;
    char *data = NULL;
    size_t size = 0;
    int status = turn_await();

    if (status == 0)
        status = regular_open(AT_FDCWD, operation->path, O_RDWR, &fd, &facts);
    if (status < 0)
        return status;

    status = fd_read_all(fd, operation->arena, WHOLE_FILE_BYTES_MAX, &data, &size);
    if (status < 0)
        return status;

    Bytes content = bytes_of(data, size);
    const uint8_t *first = text_find(content, content.data, request->old_text);
    if (first == NULL ||
        (!request->replace_all && text_find(content, first + 1, request->old_text) != NULL)) {
        operation->ending = first == NULL ? ENDING_EDIT_MISSED : ENDING_EDIT_AMBIGUOUS;
        return -EINVAL;
    }

    status = edit_apply(operation, content, &content);
    return status < 0 ? status : file_write(operation, content, false, 0);
}

int remove_file_perform(struct operation *operation)
{
    char *path = arena_string(operation->arena, operation->path);
    int status = turn_await();

    if (status < 0)
        return status;
    if (!((const PbRemoveFileRequest *)operation->request)->recursive)
        return errno_status(remove(path));

    /* As with rm: a link is not followed for a slash at its end, and "." is not emptied. */
    while (strlen(path) > 1 && text_ends_with(path, "/"))
        path[strlen(path) - 1] = '\0';
    if (text_equal(basename(path), ".") || text_equal(basename(path), "..") ||
        text_equal(path, "/"))
        return -EINVAL;
    return tree_remove(AT_FDCWD, path);
}
