/* job_options.h: Turns the command line of 'run' or 'submit' into a job. */
#pragma once
#include "clients/command/command.h"
#include "clients/core/submission.h"

#define JOB_USAGE "-- PROGRAM [ARG...]\n--shell TEXT\n--lang LANGUAGE FILE [ARG...]"

/* The settings of both commands. */
struct job_settings {
    PbLimits limits;
    char *shell;
    char *language;
    struct string_list files;
    struct string_list fetch;
    struct string_list env;
    struct string_list labels;
    struct string_list runtimes;
    struct string_list allow_hosts;
    char *cwd;
    char *profile;
    char *image;
    char *user;
    char *priority;
    uint32_t retries;
    bool no_stdin;
    bool has_terminal;
    char *sandbox;
    bool is_background; /* Only for 'submit'. */

    char *key;  /* Only for 'submit'. */
    char *into; /* Only for 'run'. */
};

extern const struct option job_options[];
/* Those that a held sandbox takes too. */
extern const struct option setting_options[];

/* A job with nothing to run. */
int job_options_read_settings(struct invocation *invocation, PbJob **ret_job);

/* With `awaits_stdin`, the start of standard input is waited for before the job is sent. */
int job_options_pack(struct invocation *invocation, bool awaits_stdin,
                     struct submission *ret_submission);
