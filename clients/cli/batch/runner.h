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
    int output_fd;
    int interrupt_fd;
    uint32_t window;
    struct batch_progress *progress;
    struct results_file *results_file; /* NULL if the results go to standard output. */
    const PbJob *defaults;             /* Limits and other settings for the lines that lack them. */
};

/* Returns when every line has its result; or the number of a signal that ended the batch early; or
 * a negative errno if it cannot go on. Either way, no job of its own is left running. */
int runner_run(const struct runner_settings *settings, struct error *error);
