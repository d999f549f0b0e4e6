/* batch.h: Runs a file of jobs, with the options that 'batch' and 'eval' share. */
#pragma once
#include "clients/cli/jobs/job_options.h"

struct batch_settings {
    /* This member must come first, because setting_options fills it by offset. */
    struct job_settings defaults;
    char *output;
    bool overwrites;
    bool resumes;
    bool omits_passing_output;
    uint32_t window;
    char *pass_at;
    char *group_label;
    char *junit;
    char *html;
};

extern const struct option batch_options[];

/* Opens a file for reading. The path "-" is standard input. */
int batch_input_open(const char *path, int *ret_fd, struct error *error);

/* Runs the jobs in that descriptor, and returns the command's exit code or a negative errno.
 * Messages call them by the command's last operand. No output may replace any operand. */
int batch_execute(struct invocation *invocation, int input_fd);
