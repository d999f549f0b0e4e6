/* job_options.h: Turns the command line of 'run' or 'submit' into a job. */
#pragma once
#include "clients/command/command.h"
#include "clients/core/submission.h"

#define JOB_USAGE "-- PROGRAM [ARG...]\n--shell TEXT\n--lang LANGUAGE FILE [ARG...]"

/* These are the settings of 'run' and 'submit'. */
struct job_settings {
    PbLimits limits;
    char *shell;
    char *language;
    char *tests;
    struct string_list files;
    struct string_list fetch;
    struct string_list env;
    struct string_list labels;
    struct string_list runtimes;
    struct string_list allow_hosts;
    char *cwd;
    char *profile;
    char *isolation;
    char *image;
    char *user;
    bool image_user;
    bool image_command;
    char *priority;
    uint32_t retries;
    bool no_stdin;
    bool has_terminal;
    char *sandbox;
    char *session;
    bool is_background; /* Only 'submit' uses this. */

    char *key;  /* Only 'submit' uses this. */
    char *into; /* Only 'run' uses this. */
};

extern const struct option job_options[];
/* These are the options that also apply to a held sandbox. */
extern const struct option setting_options[];
/* These also apply to a held sandbox, and to the steps of a build. */
extern const struct option limit_options[];

/* Makes a job that has the settings but no command. */
int job_options_read_settings(struct invocation *invocation, PbJob **ret_job);

/* Makes the submission. With `awaits_stdin`, it waits for the start of standard input first. */
int job_options_pack(struct invocation *invocation, bool awaits_stdin,
                     struct submission *ret_submission);

/* Adds each NAME=VALUE to the message's map `labels`. */
int job_options_put_labels(struct invocation *invocation, const struct string_list *given,
                           void *message);
