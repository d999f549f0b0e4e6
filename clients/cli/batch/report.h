/* report.h: Writes a report on a batch. Its entries wait in a temporary file, since the totals come
 * first. */
#pragma once

#include <stdio.h>

#include "clients/cli/batch/scores.h"
#include "proto/error.h"

struct report_form {
    /* Writes the entry for a result, if it gets one, and returns whether it did. `written` is the
     * number of entries so far. */
    bool (*entry_write)(FILE *file, const PbResult *result, size_t written);
    void (*head_write)(FILE *file, const struct scores *scores, const char *title, size_t written);
    const char *foot;
};

extern const struct report_form junit_form;
extern const struct report_form html_form;

/* To initialize a report, set its form and its path. If it has no path, the functions below do
 * nothing. */
struct report {
    const struct report_form *form;
    const char *path;
    FILE *file;
    FILE *entries;
    size_t written;
};

/* Opens the report. An earlier report at that path is not changed until report_finish. */
int report_open(struct report *report, struct error *error);
void report_add(struct report *report, const PbResult *result);
int report_finish(struct report *report, const struct scores *scores, const char *title,
                  struct error *error);
void report_done(struct report *report);
