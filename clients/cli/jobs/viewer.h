/* viewer.h: Follows one job for a command, and prints or keeps its output. */
#pragma once
#include "clients/command/command.h"
#include "clients/core/tracker.h"
#include "clients/core/transcript.h"

struct viewer {
    /* Set by the command, with the rest zeroed. */
    struct invocation *invocation;
    const struct submission
        *submission;    /* A job to submit, which an interrupt then cancels; or else */
    const char *job_id; /* a job that exists. This is set in both cases afterwards. */
    enum tracking tracking;
    bool prints; /* Stdout and stderr are passed on as they come, and not kept. */

    bool shows_progress; /* Of its files, on standard error. */

    /* What came of it. */
    PbResult *result; /* With the output that was kept; NULL if the job has not finished. */
    int interrupt;    /* The signal that ended the viewing, or 0. */

    struct tracker *tracker;
    struct transcript transcript;
    int interrupt_fd;
    int status;
    bool is_over;
};

/* Returns when the tracking is over. */
int viewer_run(struct viewer *viewer);

/* Frees the output, which the result points into. */
void viewer_done(struct viewer *viewer);
#define AUTO_VIEWER __attribute__((cleanup(viewer_done)))

/* What 'run' and 'wait' end with, given what viewer_run returned: prints the result if --json asks
 * for it, saves fetched files unless `folder` is NULL, and gives the exit code. */
int viewer_conclude(struct viewer *viewer, int status, const char *folder);
