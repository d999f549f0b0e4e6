/* transcript.h: Gathers a job's output in memory, to put it into the job's result. The job's output
 * limit bounds it. A zeroed one is empty. */
#pragma once
#include "proto/message.h"
#include "proto/model/stream.h"
#include "proto/schema.h"

struct transcript {
    Bytes streams[OUTPUT_STREAM_COUNT]; /* A NUL follows each that is not empty. */
};

/* Leaves it empty, and usable. */
void transcript_clear(struct transcript *transcript);

void transcript_add(struct transcript *transcript, enum stream stream, Bytes data);

/* A copy of the result with all of the output in it, and any error in the user's language. It
 * points into the transcript. */
PbResult *transcript_complete(const struct transcript *transcript, const PbResult *result,
                              struct arena *arena);
