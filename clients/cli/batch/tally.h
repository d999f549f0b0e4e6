/* tally.h: how a batch is going: the progress bar on a terminal, and the summary and reports at the
 * end. */
#pragma once

#include "clients/cli/batch/report.h"

#define TALLY_REPORT_COUNT 2

struct tally {
    struct scores scores;
    struct report reports[TALLY_REPORT_COUNT];
    size_t total;   /* 0 if it is not known. */
    size_t earlier; /* Results from an earlier run. */
    int64_t started_ms;
    int64_t drawn_ms;
    bool has_bar;
};

void tally_done(struct tally *tally);

void tally_add_earlier(struct tally *tally, const PbResult *result);

/* Starts the clock. */
void tally_start(struct tally *tally, size_t total, bool has_bar);

void tally_add(struct tally *tally, const PbResult *result);

/* Takes the bar off the screen, so that a line can be printed. The next result draws it again. */
void tally_hide_bar(struct tally *tally);

void tally_summarize(struct tally *tally);
