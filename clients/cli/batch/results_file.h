/* results_file.h: Writes a batch's results to a file, and reads the results that an earlier run
 * left in it.
 *
 * An earlier result counts once a job of this batch claims it. The file is only ever appended to or
 * replaced whole, so a batch that is killed at any moment loses no result. */
#pragma once

#include "base/cleanup.h"
#include "clients/cli/batch/job_digest.h"
#include "proto/error.h"
#include "proto/message.h"

enum results_mode {
    RESULTS_NEW, /* A file that is not empty is refused. */
    RESULTS_OVERWRITE,
    /* Results that were judged are kept. Other results are dropped, and so is a last line that was
     * cut short. */
    RESULTS_RESUME,
};

struct results_file;

/* Opens a results file, and locks it until it is freed. It is gzipped if its name ends in ".gz".
 * `path` is not copied. */
int results_file_open(const char *path, enum results_mode mode, struct results_file **ret_file,
                      struct error *error);

/* Accepts NULL. */
void results_file_free(struct results_file *file);
DEFINE_RELEASE(struct results_file *, results_file_free)

/* Adds a new result's line, which ends with its newline. */
int results_file_append(struct results_file *file, Bytes line);

/* Reports whether the file holds results of an earlier run. Accepts NULL. */
bool results_file_has_earlier(const struct results_file *file);

/* Claims an earlier result with that digest for the job on that line. The result is NULL if there
 * is none left. */
int results_file_claim(struct results_file *file, const char *job_digest, size_t line_number,
                       struct arena *arena, PbResult **ret_result, struct error *error);

/* Rewrites the file with each claimed result's current line number. If every job was read,
 * unclaimed results move to the end of PATH.unused, and the user is told. Accepts NULL. */
int results_file_finish(struct results_file *file, bool has_read_all, struct error *error);
