/* WriteFile, Upload, EditFile and RemoveFile. Files are written in place, as a program would, so
 * that their links stay and a folder that forbids deletion is no obstacle. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/removal.h"
#include "base/text.h"
#include "workers/launcher/inside/regular.h"
#include "workers/launcher/operations/operation.h"

/* Room is taken first, so that a full disk leaves the old content whole. */
static int content_store(struct operation *operation, int fd, off_t start, Bytes content)
{
    PbFileChange *change = operation->response;

    if (content.len > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, start, (off_t)content.len) < 0 &&
        errno != EOPNOTSUPP)
        return -errno;
    change->size = (uint64_t)start + content.len;
    return fd_write_all(fd, content.data, content.len);
}

static int content_replace(struct operation *operation, int fd, Bytes content)
{
    int status = lseek(fd, 0, SEEK_SET) < 0 ? -errno : content_store(operation, fd, 0, content);

    return status < 0 ? status : errno_status(ftruncate(fd, (off_t)content.len));
}

static int file_write(struct operation *operation, Bytes content, bool appends, uint32_t mode)
{
    AUTO_FD int fd = -1;
    struct stat facts;
    int status = folder_make_parents(AT_FDCWD, operation->path, ACCESSPERMS);

    if (status < 0)
        return status;

    status = regular_open(AT_FDCWD, operation->path, O_WRONLY | O_CREAT | (appends ? O_APPEND : 0),
                          &fd, &facts);
    if (status == 0 && mode != 0)
        status = errno_status(fchmod(fd, mode));
    if (status < 0)
        return status;
    return appends ? content_store(operation, fd, facts.st_size, content)
                   : content_replace(operation, fd, content);
}

int write_file_perform(struct operation *operation)
{
    const PbWriteFileRequest *request = operation->request;

    return file_write(operation, bytes_or_text(request->content_bytes, request->content),
                      request->append, request->mode);
}

int upload_perform(struct operation *operation)
{
    return file_write(operation, ((const PbUploadRequest *)operation->request)->content_bytes,
                      false, 0);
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
    int status = regular_open(AT_FDCWD, operation->path, O_RDWR, &fd, &facts);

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
    return status < 0 ? status : content_replace(operation, fd, content);
}

int remove_file_perform(struct operation *operation)
{
    char *path = arena_string(operation->arena, operation->path);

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
