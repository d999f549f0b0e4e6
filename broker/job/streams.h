/* streams.h: Reads and appends to a job's input and output streams. A stream is a file in the
 * spool, except that a finished job's small output is kept in its row. */
#pragma once
#include "broker/job/job.h"

int job_stream_read(const struct job *job, enum stream stream, uint64_t offset, size_t size_max,
                    struct arena *arena, Bytes *ret_data);

/* Turns a failure of job_stream_read into an error for the caller. Returns a negative errno. */
int job_stream_explain(const struct job *job, int status, struct error *error);

/* Skips the bytes that the stream already has. Returns -ESPIPE if `offset` is past its end. */
int job_stream_append(struct job *job, enum stream stream, uint64_t offset, Bytes data);

/* Returns the first offset that can be read. It is 0 unless a background job has dropped output. */
uint64_t job_stream_start(const struct job *job, enum stream stream);

/* Returns the start offsets of stdout and stderr, or NULL if both are 0. */
PbOffsets *job_dropped(const struct job *job, struct arena *arena);

/* Returns the total size of the output streams. */
uint64_t job_output_size(const struct job *job);

/* Empties the output streams, for a new attempt. */
void job_output_reset(struct job *job);

/* Removes a finished job's output from the spool and from memory, but not from its row. */
void job_output_expire(struct job *job);
