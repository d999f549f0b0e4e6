/* stream.h: Names the byte streams of a job, each of which is read and written by offset. */
#pragma once
#include "base/memory.h"
#include "proto/schema.h"

enum stream {
    STREAM_STDOUT,
    STREAM_STDERR,
    STREAM_FETCHED,
    STREAM_STDIN,
    STREAM_FILES,
    STREAM_COUNT,
};

/* The streams before this one leave the sandbox; the rest enter it. */
#define OUTPUT_STREAM_COUNT STREAM_STDIN

/* How much of a stream we put in one message. */
#define CHUNK_BYTES_MAX (960 * KIB)

/* The most that one job can fetch: its files' contents, and the list of them. */
#define FETCHED_BYTES_MAX GIB
#define MANIFEST_BYTES_MAX (16 * MIB)
/* What an entry in that list takes besides its path: tags, kind, mode and size. */
#define MANIFEST_ENTRY_BYTES 40

char *stream_name(enum stream stream);

/* Each returns -EINVAL for a name that is not a stream of that direction. */
int stream_parse_output(const char *name, enum stream *ret_stream);
int stream_parse_input(const char *name, enum stream *ret_stream);

/* The field for an output stream. */
uint64_t *offsets_at(PbOffsets *offsets, enum stream stream);

/* The chunk points at `data`; it does not copy it. */
PbChunk *chunk_new(struct arena *arena, enum stream stream, uint64_t offset, Bytes data);
