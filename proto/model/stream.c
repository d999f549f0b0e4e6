#include "proto/model/stream.h"

#include <errno.h>

#include "base/text.h"

static char *const names[] = {
    [STREAM_STDOUT] = "stdout", [STREAM_STDERR] = "stderr", [STREAM_FETCHED] = "fetched",
    [STREAM_STDIN] = "stdin",   [STREAM_FILES] = "files",
};

char *stream_name(enum stream stream)
{
    return names[stream];
}

static int stream_parse(const char *name, enum stream first, enum stream end,
                        enum stream *ret_stream)
{
    for (enum stream stream = first; stream < end; stream++) {
        if (text_equal(name, names[stream])) {
            *ret_stream = stream;
            return 0;
        }
    }
    return -EINVAL;
}

int stream_parse_output(const char *name, enum stream *ret_stream)
{
    return stream_parse(name, STREAM_STDOUT, OUTPUT_STREAM_COUNT, ret_stream);
}

int stream_parse_input(const char *name, enum stream *ret_stream)
{
    return stream_parse(name, OUTPUT_STREAM_COUNT, STREAM_COUNT, ret_stream);
}

uint64_t *offsets_at(PbOffsets *offsets, enum stream stream)
{
    if (stream == STREAM_STDOUT)
        return &offsets->stdout;
    return stream == STREAM_STDERR ? &offsets->stderr : &offsets->fetched;
}

PbChunk *chunk_new(struct arena *arena, enum stream stream, uint64_t offset, Bytes data)
{
    PbChunk *chunk = pb_chunk_new(arena);

    chunk->stream = stream_name(stream);
    chunk->offset = offset;
    chunk->data = data;
    return chunk;
}
