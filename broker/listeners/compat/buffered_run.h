/* buffered_run.h: Runs a job for a caller who wants all of its output in one answer, and who would
 * rather wait than be refused. It is a Stream call like any other. */
#pragma once
#include "broker/listeners/exchange/exchange.h"

struct buffered_run_outcome {
    /* Exactly one of these is set. The result has its whole output, and is one that was judged. */
    const PbResult *result;
    const struct error *error;
    const char *interleaved; /* Both streams, about in the order of their writing. */
    /* The error is that it did not end in time, or is one that a repeat may well not meet. */
    bool is_late;
    bool was_admitted;
};

struct buffered_run_order {
    /* Called only for a known caller, and again for each try. */
    int (*job_make)(void *context, struct arena *arena, PbJob *job, struct error *error);
    void (*on_done)(void *context, const struct buffered_run_outcome *outcome);
    void *context;
    /* How long to wait, on top of the job's own time limits. */
    int64_t slack_ms;
};

/* An exchange has one at a time. `on_done` may come before this returns. */
void buffered_run_start(struct exchange *exchange, const struct buffered_run_order *order);

/* The message and the resolution in one text. */
char *error_words(const struct error *error, struct arena *arena);
