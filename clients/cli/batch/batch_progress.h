/* batch_progress.h: Shows a batch's progress bar on a terminal, and writes its summary and reports
 * at the end. */
#pragma once

#include "clients/cli/batch/report.h"

#define BATCH_PROGRESS_REPORT_COUNT 2

struct batch_progress {
    struct scores scores;
    struct report reports[BATCH_PROGRESS_REPORT_COUNT];
    size_t total;   /* This is 0 if the total is not known. */
    size_t earlier; /* This counts the results from an earlier run. */
    int64_t started_ms;
    int64_t drawn_ms;
    bool has_bar;
};

void batch_progress_done(struct batch_progress *progress);

void batch_progress_add_earlier(struct batch_progress *progress, const PbResult *result);

/* Starts the clock. */
void batch_progress_start(struct batch_progress *progress, size_t total, bool has_bar);

void batch_progress_add(struct batch_progress *progress, const PbResult *result);

/* Erases the bar, so that a line can be printed. The next result draws it again. */
void batch_progress_hide_bar(struct batch_progress *progress);

void batch_progress_summarize(struct batch_progress *progress);
