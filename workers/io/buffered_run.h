/* buffered_run.h: Holds the streams of a run that the worker makes for itself, such as a judge's.
 * Its input and its output are in memory, and none of it passes through the broker. */
#pragma once
#include "workers/io/capture.h"
#include "workers/isolation/run.h"

struct buffered_run {
    struct capture *capture;
    int input_fd;
    int fetched_fd; /* Has the contents of the files that the plan fetches, if there are any. */
};
#define BUFFERED_RUN_CLOSED ((struct buffered_run){NULL, -1, -1})

/* Gives a run that has its plan the streams that it does not have yet. Output beyond the limit is
 * dropped. Close the streams even if this fails. */
int buffered_run_open(struct buffered_run *streams, struct event_base *loop, struct run *run,
                      Bytes input, uint64_t output_bytes_max);

/* Call this when the run has ended. It puts the run's output into its result. */
void buffered_run_finish(struct buffered_run *streams, PbResult *result, struct arena *arena);

void buffered_run_close(struct buffered_run *streams);
