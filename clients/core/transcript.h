/* transcript.h: Collects a job's output in memory, in order to put it into the job's result. The
 * job's output limit bounds its size. A zeroed transcript is empty. */
#pragma once
#include "proto/message.h"
#include "proto/model/stream.h"
#include "proto/schema.h"

struct transcript {
    Bytes streams[OUTPUT_STREAM_COUNT]; /* A NUL follows each stream that is not empty. */
};

/* Empties the transcript, which can then be used again. */
void transcript_clear(struct transcript *transcript);

void transcript_add(struct transcript *transcript, enum stream stream, Bytes data);

/* Returns a copy of the result that has all of the output, and any error in the user's language. It
 * points into the transcript. */
PbResult *transcript_complete(const struct transcript *transcript, const PbResult *result,
                              struct arena *arena);
