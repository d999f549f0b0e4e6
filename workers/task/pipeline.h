/* pipeline.h: A pipeline runs a job that takes more than one sandbox: one for the compiler, and one
 * for each case. It passes the compiled files from one stage to the next, and combines the stages'
 * results into one. */
#pragma once

#include "proto/schema.h"
#include "workers/io/capture.h"

struct pipeline {
    struct arena *arena;
    const PbJob *job;
    PbResult *result;

    bool is_compiling;
    bool must_be_cold;       /* The compiler has run with a cache, and has to run again without. */
    const char *reuse_name;  /* NULL unless the compiler's result may be reused. */
    const PbManifest *built; /* NULL unless the compiler has run. */
    int built_fd;            /* Holds the contents of those files. */

    uint64_t case_offset; /* Where the next chunked case starts in the "files" stream. */
    uint64_t sizes[OUTPUT_STREAM_COUNT]; /* The sizes of the job's output before this stage. */
    struct evbuffer *actual; /* The present case's standard output, if that is needed. */
    size_t message_bytes;    /* The size of the cases' messages so far. */
};

/* Returns NULL for a job that has only one stage. The pipeline is allocated in the arena. */
struct pipeline *pipeline_new(const PbJob *job, const PbLanguage *language, struct arena *arena);

/* Accepts NULL. */
void pipeline_done(struct pipeline *pipeline);

/* Accepts NULL. */
bool pipeline_is_compiling(const struct pipeline *pipeline);

/* Returns the next case, or NULL while the job is compiling or if it has no cases. Accepts NULL. */
const PbCase *pipeline_case(const struct pipeline *pipeline);

/* Whether the next case's standard output must be copied to `actual`. Accepts NULL. */
bool pipeline_needs_output(const struct pipeline *pipeline);
Bytes pipeline_output(const struct pipeline *pipeline);

/* Takes the result of the stage that has ended, the capture that it wrote to, and what its case
 * expects. Returns the job's result if that was the last stage, and otherwise NULL. */
PbResult *pipeline_advance(struct pipeline *pipeline, const PbResult *ended,
                           struct capture *capture, Bytes expected);
