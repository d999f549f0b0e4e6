/* job.h: Derives the facts about a Job that both clients and the broker need. */
#pragma once

#include "base/memory.h"
#include "proto/message.h"
#include "proto/schema.h"

/* Standard input that is given whole is a file up to this size, and a pipe above it. The worker
 * holds the file in memory. */
#define STDIN_FILE_BYTES_MAX (64 * MIB)

bool job_has_program(const PbJob *job);

/* These return the content of whichever of its text and bytes fields is set. */
Bytes job_code(const PbJob *job);
Bytes job_stdin(const PbJob *job);

/* These treat the paths in `fetch` and `fetch_bytes` as one list. Adding a path keeps a pointer to
 * it. */
size_t job_fetch_count(const PbJob *job);
char *job_fetch_path(const PbJob *job, size_t position, struct arena *arena);
void job_add_fetch(PbJob *job, const char *path, struct arena *arena);

/* Returns the length of the job's "files" stream, which holds its chunked files, and then either
 * its standard input or its chunked cases. */
uint64_t job_chunked_bytes(const PbJob *job);

/* Adds the parent's environment variables, except those that the job sets itself. The job then
 * points into the parent. */
void job_inherit_variables(PbJob *job, const PbJob *parent, struct arena *arena);
