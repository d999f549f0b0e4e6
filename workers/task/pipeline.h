/* pipeline.h: A pipeline runs a job that takes more than one sandbox: one for the compiler, and one
 * for each case. It keeps what passes from one stage to the next, and makes one result of
 * theirs. */
#pragma once

#include "proto/schema.h"
#include "workers/io/capture.h"

struct pipeline {
    struct arena *arena;
    const PbJob *job;
    PbResult *result;

    bool is_compiling;
    const PbManifest *built; /* NULL unless the compiler has run. */
    int built_fd;            /* Its contents. */

    uint64_t case_offset; /* Where the next chunked case starts in the "files" stream. */
    uint64_t sizes[OUTPUT_STREAM_COUNT]; /* Of the job's output before this stage. */
    struct evbuffer *actual;
    struct evbuffer *expected; /* Of a chunked case. */
};

/* NULL for a job of one stage. It lives in the arena, as the job does. */
struct pipeline *pipeline_new(const PbJob *job, const PbLanguage *language, struct arena *arena);

/* Accepts NULL. */
void pipeline_done(struct pipeline *pipeline);

/* The case that is next; NULL while it is compiling, and if it has no cases. Accepts NULL. */
const PbCase *pipeline_case(const struct pipeline *pipeline);

/* Takes the result of the stage that has ended, and the capture that it wrote to. Gives the job's
 * result if that was the last, and else NULL. */
PbResult *pipeline_advance(struct pipeline *pipeline, const PbResult *ended,
                           struct capture *capture);
