#include "clients/cli/batch/records.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "clients/cli/batch/batch.h"
#include "clients/cli/batch/lines.h"
#include "clients/cli/batch/record.h"

static int line_visit(const char *path, const struct lines *lines, Bytes line,
                      record_visit_fn *visit, void *context, struct error *error)
{
    AUTO_JSON json_t *record = NULL;

    if (record_parse(line, &record, error) == 0 &&
        visit(context, record, lines_number(lines), error) == 0)
        return 0;

    AUTO_FREE char *message = string_format("%s, %s %zu: %s", path, lines_unit(lines),
                                            lines_number(lines), error->message);
    text_copy(error->message, sizeof(error->message), message);
    error->text_id[0] = '\0';
    return -EINVAL;
}

int records_walk(const char *path, record_visit_fn *visit, void *context, struct error *error)
{
    AUTO_FD int fd = -1;
    bool is_empty = true;
    Bytes line;

    int status = batch_input_open(path, &fd, error);
    struct lines *lines = lines_new(fd, path);
    while (status == 0 && ((status = lines_next(lines, &line, error)) == 0 || status == -EAGAIN)) {
        is_empty &= status == -EAGAIN;
        if (status == 0)
            status = line_visit(path, lines, line, visit, context, error);
        else if (fd_await_readable(fd, -1))
            status = 0;
    }
    lines_free(lines);
    if (status == -ENODATA && is_empty)
        return error_set(error, ERROR_INVALID_VALUE, path, "is empty",
                         "Check the step that wrote it");
    return status == -ENODATA ? 0 : status;
}
