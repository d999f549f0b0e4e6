/* buffered_run.h: Runs a job for a caller who wants all of its output in one answer, and who would
 * rather wait than be refused. It is a Stream call like any other. */
#pragma once
#include "broker/listeners/exchange/exchange.h"

struct buffered_run_outcome {
    /* Exactly one of these is set. A result includes its whole output, and its verdict is about the
     * program, not about a failure of Sandgate. */
    const PbResult *result;
    const struct error *error;
    /* Standard output and error together, roughly in the order of writing. */
    const char *interleaved;
    /* The job did not end in time, or it met an error that may well not happen again. */
    bool is_late;
    bool was_admitted;
};

struct buffered_run_order {
    /* Builds the job. It is called only for an authenticated caller, and once for each try. */
    int (*job_make)(void *context, struct arena *arena, PbJob *job, struct error *error);
    void (*on_done)(void *context, const struct buffered_run_outcome *outcome);
    void *context;
    /* How long to wait, on top of the job's own time limits. */
    int64_t slack_ms;
};

/* An exchange can have one run at a time. `on_done` may be called before this returns. */
void buffered_run_start(struct exchange *exchange, const struct buffered_run_order *order);

/* Returns the error's message and resolution as one string. */
char *error_to_text(const struct error *error, struct arena *arena);
