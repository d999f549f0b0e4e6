/* runner.h: Keeps a bounded number of a batch's jobs in flight, and writes each result as its job
 * ends. */
#pragma once
#include "clients/cli/batch/batch_progress.h"
#include "clients/cli/batch/results_file.h"
#include "clients/core/connection.h"

struct runner_settings {
    struct connection *connection;
    const char *input_name;
    int input_fd;
    const char *output_name;
    int interrupt_fd;
    uint32_t window;
    struct batch_progress *progress;
    struct results_file *results_file; /* This is NULL if the results go to standard output. */
    /* These limits and other settings apply to lines that do not set their own. */
    const PbJob *defaults;
};

/* Runs the batch. Returns 0 when every line has its result, a signal's number if that ended the
 * batch early, or a negative errno. In every case, none of its jobs is left running. */
int runner_run(const struct runner_settings *settings, struct error *error);
