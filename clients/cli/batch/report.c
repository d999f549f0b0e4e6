#include "clients/cli/batch/report.h"

#include "base/file.h"
#include "proto/error.h"

int report_open(struct report *report, struct error *error)
{
    if (report->path == NULL)
        return 0;

    report->file = fopen(report->path, "ae");
    if (report->file == NULL)
        return error_set_file(error, "create", report->path, -errno);
    report->entries = tmpfile();
    return report->entries == NULL ? error_set_file(error, "create", "a temporary file", -errno)
                                   : 0;
}

void report_add(struct report *report, const PbResult *result)
{
    if (report->entries != NULL)
        report->written += report->form->entry_write(report->entries, result, report->written);
}

int report_finish(struct report *report, const struct scores *scores, const char *title,
                  struct error *error)
{
    char block[BUFSIZ];
    size_t size;

    if (report->entries == NULL)
        return 0;

    /* An earlier report is truncated first. That does not apply to a pipe or a terminal. */
    if (fflush(report->entries) != 0 || ferror(report->entries) ||
        (ftruncate(fileno(report->file), 0) < 0 && errno != EINVAL))
        return error_set_file(error, "write", report->path, errno_status(-1));

    report->form->head_write(report->file, scores, title, report->written);
    rewind(report->entries);
    while ((size = fread(block, 1, sizeof(block), report->entries)) > 0)
        fwrite(block, 1, size, report->file);
    fputs(report->form->foot, report->file);
    return fflush(report->file) != 0 || ferror(report->file)
               ? error_set_file(error, "write", report->path, errno_status(-1))
               : 0;
}

void report_done(struct report *report)
{
    if (report->file != NULL)
        fclose(TAKE_POINTER(report->file));
    if (report->entries != NULL)
        fclose(TAKE_POINTER(report->entries));
}
