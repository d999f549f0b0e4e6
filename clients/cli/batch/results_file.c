#include "clients/cli/batch/results_file.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "clients/cli/batch/lines.h"
#include "proto/json.h"
#include "proto/result.h"

struct resumption {
    const char *path;
    struct roll *roll;
    struct tally *tally;
    int draft_fd;
    struct error *error;
};

static int line_resume(const struct resumption *resumption, Bytes line, size_t number)
{
    AUTO_ARENA struct arena *arena = arena_new();
    bool is_whole = line.data[line.len - 1] == '\n';
    PbResult *result = NULL;
    int status = json_decode(arena, PB_RESULT, (const char *)line.data, line.len, &result,
                             resumption->error);

    if (status < 0 && !is_whole && line.data[0] == '{')
        return 0;
    if (status < 0 || text_is_empty(result->verdict) || result->line == 0)
        return error_set(
            resumption->error, ERROR_INVALID_VALUE, resumption->path,
            arena_format(arena, "has something other than a result on line %zu", number),
            "Name the file that the batch wrote, or remove that line");
    if (!result_is_judged(result) ||
        TAKE(roll_obtain(resumption->roll, result->id, result->line)->has_result, true))
        return 0;

    tally_add_earlier(resumption->tally, result);
    status = fd_write_all(resumption->draft_fd, line.data, line.len);
    if (status == 0 && !is_whole)
        status = fd_write_all(resumption->draft_fd, "\n", 1);
    return status < 0 ? error_set_file(resumption->error, "write beside", resumption->path, status)
                      : 0;
}

static int lines_resume(const struct resumption *resumption, int fd)
{
    struct lines *lines = lines_new(fd);
    Bytes line;
    int reading = 0;
    int status = 0;

    while (status == 0 && (reading = lines_next(lines, &line)) == 0)
        status = line_resume(resumption, line, lines_number(lines));
    lines_free(lines);
    return status < 0 || reading == -ENODATA
               ? status
               : error_set_file(resumption->error, "read", resumption->path, reading);
}

/* It is written anew and renamed into place, so that a kill meanwhile loses nothing. */
static int file_resume(struct resumption *resumption, int *fd, const struct stat *facts)
{
    AUTO_ARENA struct arena *arena = arena_new();
    const char *path =
        path_canonical_or_planned(path_absolute(resumption->path, NULL, arena), arena);
    const char *draft = arena_format(arena, "%s.resuming", path);

    unlink(draft);
    AUTO_FD int draft_fd =
        open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, facts->st_mode & DEFFILEMODE);
    if (draft_fd < 0 || flock(draft_fd, LOCK_EX) < 0)
        return error_set_file(resumption->error, "create", draft, -errno);

    resumption->draft_fd = draft_fd;
    int status = lines_resume(resumption, *fd);
    if (status == 0 && (fsync(draft_fd) < 0 || rename(draft, path) < 0))
        status = error_set_file(resumption->error, "replace", resumption->path, -errno);
    if (status < 0) {
        unlink(draft);
        return status;
    }
    fd_release(fd);
    *fd = TAKE_FD(draft_fd);
    return 0;
}

int results_file_open(const char *path, enum results_mode mode, struct roll *roll,
                      struct tally *tally, int *ret_fd, struct error *error)
{
    AUTO_FD int fd =
        open(path, (mode == RESULTS_RESUME ? O_RDWR : O_WRONLY) | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    struct stat facts;
    int status = 0;

    if (fd < 0 || fstat(fd, &facts) < 0)
        return error_set_file(error, "create", path, -errno);
    if (S_ISREG(facts.st_mode) && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(error, ERROR_INVALID_VALUE, path, "is being written by another batch",
                         "Wait for that one, or stop it");

    bool has_content = S_ISREG(facts.st_mode) && facts.st_size > 0;
    if (has_content && mode == RESULTS_NEW)
        return error_set(error, ERROR_INVALID_VALUE, path, "exists already",
                         "Add --resume or --overwrite, or give the results another name");
    if (has_content && mode == RESULTS_OVERWRITE && ftruncate(fd, 0) < 0)
        return error_set_file(error, "empty", path, -errno);
    if (has_content && mode == RESULTS_RESUME)
        status = file_resume(&(struct resumption){path, roll, tally, .error = error}, &fd, &facts);

    if (status == 0)
        *ret_fd = TAKE_FD(fd);
    return status;
}
