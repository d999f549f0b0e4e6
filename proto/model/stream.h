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

/* The output streams come first in the enum. The rest are input streams. */
#define OUTPUT_STREAM_COUNT STREAM_STDIN

/* One message carries at most this many bytes of a stream. */
#define CHUNK_BYTES_MAX (960 * KIB)

/* An OutputOrder has at most this many entries. */
#define OUTPUT_SWITCHES_MAX 1024

/* These limit what one job can fetch: the contents of the files, and the list of them. */
#define FETCHED_BYTES_MAX GIB
#define MANIFEST_BYTES_MAX (16 * MIB)
/* This is the size of an entry in that list without its path. It covers the tags, kind, mode, size
 * and time. */
#define MANIFEST_ENTRY_BYTES 40

char *stream_name(enum stream stream);

/* Each returns -EINVAL for a name that is not a stream of that direction. */
int stream_parse_output(const char *name, enum stream *ret_stream);
int stream_parse_input(const char *name, enum stream *ret_stream);

/* Returns the address of the offset field for an output stream. */
uint64_t *offsets_at(PbOffsets *offsets, enum stream stream);

/* Makes a chunk that points to `data` without copying it. */
PbChunk *chunk_new(struct arena *arena, enum stream stream, uint64_t offset, Bytes data);
