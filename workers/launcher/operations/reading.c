/* Carries out ReadFile and Tail. */
#include <fcntl.h>
#include <sys/param.h>

#include "base/file.h"
#include "proto/message.h"
#include "proto/model/stream.h"
#include "workers/launcher/files/regular.h"
#include "workers/launcher/operations/file_call.h"

#define CONTENT_BYTES_MAX (15 * MIB)
#define BLOCK_BYTES (64 * KIB)
#define TAIL_USUAL_LINES 10

static size_t budget_of(uint32_t max_bytes)
{
    return max_bytes != 0 ? MIN(max_bytes, CONTENT_BYTES_MAX) : CHUNK_BYTES_MAX;
}

/* Moves `at` past that many newlines, but not much further than `end`. */
static int lines_skip(int fd, uint64_t count, uint64_t end, uint64_t *at)
{
    char block[BLOCK_BYTES];
    ssize_t got = 0;

    while (count > 0 && *at < end && (got = pread(fd, block, sizeof(block), (off_t)*at)) > 0) {
        ssize_t used = 0;

        while (count > 0 && used < got)
            count -= block[used++] == '\n';
        *at += (uint64_t)used;
    }
    return errno_status(got);
}

/* Moves `at` back to the start of that many lines, but not much further than `start`. */
static int lines_rewind(int fd, uint64_t count, uint64_t start, uint64_t *at)
{
    char block[BLOCK_BYTES];

    /* The last byte is part of the last line, whether or not it is a newline. */
    *at -= *at > 0;
    while (*at > 0 && *at >= start) {
        size_t size = MIN(*at, sizeof(block));
        ssize_t got = pread(fd, block, size, (off_t)(*at - size));

        if (got < (ssize_t)size)
            return got < 0 ? errno_status(got) : -EAGAIN;
        for (; size > 0; size--, (*at)--)
            if (block[size - 1] == '\n' && --count == 0)
                return 0;
    }
    return 0;
}

static int content_fill(struct file_call *call, int fd, uint64_t start, size_t size)
{
    PbFileContent *content = call->response;
    void *data = arena_take_raw(call->arena, size + 1);
    ssize_t got = pread(fd, data, size, (off_t)start);

    content->offset = start;
    content->data = bytes_of(data, (size_t)MAX(got, 0));
    return errno_status(got);
}

/* The id includes the file's creation time, because an inode's number can be reused at once. */
static char *file_id_of(int fd, struct arena *arena)
{
    struct statx facts = {0};

    statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &facts);
    return arena_format(arena, "%llx-%llx-%x", facts.stx_ino, facts.stx_btime.tv_sec,
                        facts.stx_btime.tv_nsec);
}

int read_file_perform(struct file_call *call, const PbReadFileRequest *request)
{
    PbFileContent *content = call->response;
    size_t budget = budget_of(request->max_bytes);
    AUTO_FD int fd = -1;
    struct stat facts;

    int status = regular_open(AT_FDCWD, call->path, O_RDONLY, &fd, &facts);
    if (status < 0)
        return status;

    content->size = (uint64_t)facts.st_size;
    content->file_id = file_id_of(fd, call->arena);
    uint64_t start = MIN(request->offset, content->size);
    status = lines_skip(fd, MAX(request->start_line, 1) - 1, content->size, &start);

    uint64_t end = request->line_count != 0 ? start : MAX(start, content->size);
    if (status == 0)
        status = lines_skip(fd, request->line_count, start + budget + 1, &end);
    content->truncated = end - start > budget;
    return status < 0 ? status : content_fill(call, fd, start, MIN(end - start, budget));
}

int tail_perform(struct file_call *call, const PbTailRequest *request)
{
    PbFileContent *content = call->response;
    AUTO_FD int fd = -1;
    struct stat facts;

    int status = regular_open(AT_FDCWD, call->path, O_RDONLY, &fd, &facts);
    if (status < 0)
        return status;

    uint64_t start = content->size = (uint64_t)facts.st_size;
    uint64_t earliest = content->size - MIN(content->size, budget_of(request->max_bytes));

    status = lines_rewind(fd, request->line_count != 0 ? request->line_count : TAIL_USUAL_LINES,
                          earliest, &start);
    content->truncated = start < earliest;
    start = MAX(start, earliest);
    return status < 0 ? status : content_fill(call, fd, start, content->size - start);
}
