#include "clients/cli/batch/results_file.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/index.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "clients/cli/batch/gzip_member.h"
#include "clients/cli/batch/id_set.h"
#include "clients/cli/batch/lines.h"
#include "proto/codec/json.h"
#include "proto/model/result.h"

#define UNUSED_SUFFIX ".unused"

/* This locates a result from an earlier run. The result's text stays in the file. */
struct earlier {
    const char *job_digest;
    off_t offset;
    size_t size;
    size_t text_size; /* This differs from `size` in a gzipped file. */
    size_t line_number;
    size_t claimed_by; /* This is the line of this batch that claimed it, or 0. */
    struct earlier *next_alike;
};

/* This lists the unclaimed earlier results that have one digest. */
struct unclaimed {
    struct earlier *first;
};

struct results_file {
    struct arena *arena;
    const char *path;
    int fd;
    mode_t mode;
    bool is_gzipped;
    struct earlier *earlier; /* These are sorted by line number once all have been read. */
    size_t earlier_count;
    off_t earlier_bytes; /* New results start at this offset. */
    struct index unclaimed;
};

typedef int file_fill_fn(struct results_file *file, int temporary_fd, struct error *error);

void results_file_free(struct results_file *file)
{
    if (file == NULL)
        return;
    fd_release(&file->fd);
    index_clear(&file->unclaimed, NULL);
    arena_free(file->arena);
}

static Bytes line_pack(const struct results_file *file, Bytes line, struct arena *arena)
{
    return file->is_gzipped ? gzip_member_pack(line, arena) : line;
}

static int line_write(const struct results_file *file, Bytes line, int fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes packed = line_pack(file, line, arena);

    return fd_write_all(fd, packed.data, packed.len);
}

int results_file_append(struct results_file *file, Bytes line)
{
    return line_write(file, line, file->fd);
}

bool results_file_has_earlier(const struct results_file *file)
{
    return file != NULL && file->earlier_count > 0;
}

static int write_check(const struct results_file *file, int status, struct error *error)
{
    return status < 0 ? error_set_file(error, "write beside", file->path, status) : 0;
}

static int file_rewrite(struct results_file *file, file_fill_fn *fill, struct error *error)
{
    struct arena *arena = file->arena;
    const char *path = path_canonical_or_planned(path_absolute(file->path, NULL, arena), arena);
    const char *temporary = arena_format(arena, "%s.resuming", path);

    unlink(temporary);
    AUTO_FD int temporary_fd =
        open(temporary, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, file->mode);
    if (temporary_fd < 0 || flock(temporary_fd, LOCK_EX) < 0)
        return error_set_file(error, "create", temporary, -errno);

    int status = fill(file, temporary_fd, error);
    if (status == 0 && (fsync(temporary_fd) < 0 || rename(temporary, path) < 0))
        status = error_set_file(error, "replace", file->path, -errno);
    if (status < 0) {
        unlink(temporary);
        return status;
    }
    fd_release(&file->fd);
    file->fd = TAKE_FD(temporary_fd);
    return 0;
}

static int earlier_add(struct results_file *file, Bytes line, const PbResult *result,
                       int temporary_fd)
{
    AUTO_ARENA struct arena *arena = arena_new();

    if (line.data[line.len - 1] != '\n') {
        line = bytes_copy(arena, line);
        line.data[line.len++] = '\n';
    }

    Bytes packed = line_pack(file, line, arena);
    struct earlier earlier = {arena_string(file->arena, result->job_digest), file->earlier_bytes,
                              packed.len, line.len, result->line};

    ARENA_APPEND(file->arena, file->earlier, file->earlier_count, earlier);
    file->earlier_bytes += (off_t)earlier.size;
    return fd_write_all(temporary_fd, packed.data, packed.len);
}

/* Detects a second copy of a result. One run of a job is one sample, however often its result was
 * copied into the file. */
static bool result_is_repeat(const PbResult *result, struct id_set *job_ids, size_t number)
{
    return !text_is_empty(result->job_id) && id_set_add(job_ids, result->job_id, number) != number;
}

static int line_keep(struct results_file *file, Bytes line, size_t number, struct id_set *job_ids,
                     int temporary_fd, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbResult *result = NULL;
    int status = json_decode(arena, PB_RESULT, (const char *)line.data, line.len, &result, error);

    if (status < 0 && line.data[line.len - 1] != '\n' && line.data[0] == '{')
        return 0;
    if (status < 0 || text_is_empty(result->verdict) || result->line == 0)
        return error_set(
            error, ERROR_INVALID_VALUE, file->path,
            arena_format(arena, "has something other than a result on line %zu", number),
            "Name the file that the batch wrote, or remove that line");
    if (!result_is_judged(result) || result_is_repeat(result, job_ids, number))
        return 0;
    return write_check(file, earlier_add(file, line, result, temporary_fd), error);
}

static int judged_copy(struct results_file *file, int temporary_fd, struct error *error)
{
    __attribute__((cleanup(id_set_done))) struct id_set job_ids = {0};
    struct lines *lines = lines_new(file->fd, file->path);
    Bytes line;
    int reading = 0;
    int status = 0;

    while (status == 0 && (reading = lines_next(lines, &line, error)) == 0)
        status = line_keep(file, line, lines_number(lines), &job_ids, temporary_fd, error);
    lines_free(lines);
    /* A gzipped file is cut short if the batch was killed in the middle of a write. */
    return status < 0 || reading == -ENODATA || reading == -EPIPE ? status : reading;
}

static int earlier_compare(const void *left, const void *right)
{
    const struct earlier *first = left;
    const struct earlier *second = right;

    if (first->line_number != second->line_number)
        return first->line_number < second->line_number ? -1 : 1;
    return (first->offset > second->offset) - (first->offset < second->offset);
}

/* Indexes the earlier results by digest. Equal jobs claim results in the order of their line
 * numbers, because the file's order would favour the jobs that ended first. */
static void earlier_index(struct results_file *file)
{
    size_t undigested = 0;

    if (file->earlier_count > 0)
        qsort(file->earlier, file->earlier_count, sizeof(*file->earlier), earlier_compare);
    for (size_t i = file->earlier_count; i-- > 0;) {
        struct earlier *earlier = &file->earlier[i];
        struct unclaimed *alike = index_find(&file->unclaimed, earlier->job_digest);

        if (alike == NULL) {
            alike = arena_take(file->arena, sizeof(*alike));
            index_add(&file->unclaimed, earlier->job_digest, alike);
        }
        earlier->next_alike = TAKE(alike->first, earlier);
        undigested += text_is_empty(earlier->job_digest);
    }
    if (undigested > 0)
        log_line("%zu of the results in '%s' have no job_digest to show which job they are for, so "
                 "their jobs run again.",
                 undigested, file->path);
}

int results_file_open(const char *path, enum results_mode mode, struct results_file **ret_file,
                      struct error *error)
{
    struct arena *arena = arena_new();
    AUTO(results_file_free) struct results_file *file = arena_take(arena, sizeof(*file));
    struct stat facts;

    file->arena = arena;
    file->path = path;
    file->is_gzipped = text_ends_with(path, ".gz");
    file->fd =
        open(path, (mode == RESULTS_RESUME ? O_RDWR : O_WRONLY) | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    if (file->fd < 0 || fstat(file->fd, &facts) < 0)
        return error_set_file(error, "create", path, -errno);
    if (S_ISREG(facts.st_mode) && flock(file->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(error, ERROR_INVALID_VALUE, path, "is being written by another batch",
                         "Wait for that one, or stop it");
    file->mode = facts.st_mode & DEFFILEMODE;

    bool has_content = S_ISREG(facts.st_mode) && facts.st_size > 0;
    if (has_content && mode == RESULTS_NEW)
        return error_set(error, ERROR_INVALID_VALUE, path, "exists already",
                         "Add --resume or --overwrite, or give the results another name");
    if (has_content && mode == RESULTS_OVERWRITE && ftruncate(file->fd, 0) < 0)
        return error_set_file(error, "empty", path, -errno);
    if (has_content && mode == RESULTS_RESUME && file_rewrite(file, judged_copy, error) < 0)
        return -EINVAL;

    earlier_index(file);
    *ret_file = TAKE_POINTER(file);
    return 0;
}

static int earlier_read(const struct results_file *file, const struct earlier *earlier,
                        struct arena *arena, Bytes *ret_line)
{
    Bytes packed = *ret_line = bytes_of(arena_take_raw(arena, earlier->size), earlier->size);
    ssize_t got = pread(file->fd, packed.data, packed.len, earlier->offset);

    if (got != (ssize_t)packed.len)
        return got < 0 ? errno_status(got) : -ENODATA;
    return file->is_gzipped ? gzip_member_unpack(packed, earlier->text_size, arena, ret_line) : 0;
}

/* Reads a claimed result, and gives it the number of the line that claimed it. */
static int claimed_read(const struct results_file *file, const struct earlier *earlier,
                        struct arena *arena, PbResult **ret_result, struct error *error)
{
    Bytes line;
    int status = earlier_read(file, earlier, arena, &line);

    if (status < 0)
        return error_set_file(error, "read", file->path, status);
    if (json_decode(arena, PB_RESULT, (char *)line.data, line.len, ret_result, error) < 0)
        return -EINVAL;
    (*ret_result)->line = (uint32_t)earlier->claimed_by;
    return 0;
}

int results_file_claim(struct results_file *file, const char *job_digest, size_t line_number,
                       struct arena *arena, PbResult **ret_result, struct error *error)
{
    struct unclaimed *alike = index_find(&file->unclaimed, job_digest);

    *ret_result = NULL;
    if (alike == NULL || alike->first == NULL)
        return 0;

    struct earlier *earlier = alike->first;
    alike->first = earlier->next_alike;
    earlier->claimed_by = line_number;
    return claimed_read(file, earlier, arena, ret_result, error);
}

static int range_copy(const struct results_file *file, off_t offset, size_t size, int to_fd)
{
    return lseek(file->fd, offset, SEEK_SET) < 0 ? -errno : fd_copy(file->fd, to_fd, size);
}

static int earlier_write(const struct results_file *file, const struct earlier *earlier,
                         int temporary_fd, struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbResult *result = NULL;

    if (earlier->claimed_by == 0 || earlier->claimed_by == earlier->line_number)
        return write_check(file, range_copy(file, earlier->offset, earlier->size, temporary_fd),
                           error);
    if (claimed_read(file, earlier, arena, &result, error) < 0)
        return -EINVAL;

    AUTO_FREE char *text = json_encode(result);
    size_t length = strlen(text);
    text[length] = '\n';
    return write_check(file, line_write(file, bytes_of(text, length + 1), temporary_fd), error);
}

static int current_copy(struct results_file *file, int temporary_fd, struct error *error)
{
    struct stat facts;

    if (fstat(file->fd, &facts) < 0)
        return error_set_file(error, "read", file->path, -errno);
    for (size_t i = 0; i < file->earlier_count; i++)
        if (earlier_write(file, &file->earlier[i], temporary_fd, error) < 0)
            return -EINVAL;

    size_t new_bytes = (size_t)(facts.st_size - file->earlier_bytes);
    return write_check(file, range_copy(file, file->earlier_bytes, new_bytes, temporary_fd), error);
}

static int earlier_copy_as_text(const struct results_file *file, const struct earlier *earlier,
                                int fd)
{
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes line;
    int status = earlier_read(file, earlier, arena, &line);

    return status < 0 ? status : fd_write_all(fd, line.data, line.len);
}

/* Moves the unclaimed results to PATH.unused. They are synced to disk there before they are removed
 * from this file. */
static int unclaimed_move(struct results_file *file, struct error *error)
{
    const char *path = arena_format(file->arena, "%s" UNUSED_SUFFIX, file->path);
    AUTO_FD int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, file->mode);
    size_t kept = 0;
    int status = errno_status(fd);

    for (size_t i = 0; status == 0 && i < file->earlier_count; i++) {
        const struct earlier *earlier = &file->earlier[i];

        if (earlier->claimed_by != 0)
            file->earlier[kept++] = *earlier;
        else
            status = earlier_copy_as_text(file, earlier, fd);
    }
    if (status == 0)
        status = errno_status(fsync(fd));
    if (status < 0)
        return error_set_file(error, "write", path, status);

    log_line(
        "%zu of the earlier results matched no job with its present limits, and moved to '%s'.",
        file->earlier_count - kept, path);
    file->earlier_count = kept;
    return 0;
}

int results_file_finish(struct results_file *file, bool has_read_all, struct error *error)
{
    bool moves = false;
    bool renumbers = false;

    for (size_t i = 0; file != NULL && i < file->earlier_count; i++) {
        const struct earlier *earlier = &file->earlier[i];

        moves |= has_read_all && earlier->claimed_by == 0;
        renumbers |= earlier->claimed_by != 0 && earlier->claimed_by != earlier->line_number;
    }
    if (moves && unclaimed_move(file, error) < 0)
        return -EINVAL;
    return moves || renumbers ? file_rewrite(file, current_copy, error) : 0;
}
