#include "clients/cli/batch/source.h"

#include <zlib.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/memory.h"
#include "proto/codec/text_file.h"

#define READ_BYTES (64 * KIB)
/* A gzip file starts with this byte, and JSON never does. */
#define GZIP_FIRST_BYTE 0x1f
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

struct source {
    int fd;
    const char *name;
    struct evbuffer *undecoded;
    struct text_decoder decoder;
    bool has_begun;
    bool is_gzipped;
    bool is_mid_member;
    bool may_have_more; /* The last read filled the output buffer, so more data may be pending. */
    z_stream stream;
    uint8_t input[READ_BYTES];
};

struct source *source_new(int fd, const char *name)
{
    struct source *source = memory_new(sizeof(*source));

    source->fd = fd;
    source->name = name;
    source->undecoded = memory_require(evbuffer_new());
    return source;
}

void source_free(struct source *source)
{
    if (source == NULL)
        return;
    if (source->is_gzipped)
        inflateEnd(&source->stream);
    text_decoder_done(&source->decoder);
    evbuffer_free(source->undecoded);
    free(source);
}

static int input_fill(struct source *source)
{
    if (!fd_await_readable(source->fd, 0))
        return -EAGAIN;

    ssize_t got = read(source->fd, source->input, sizeof(source->input));
    if (got < 0)
        return errno_status(got);
    if (got == 0)
        return source->is_mid_member ? -EPIPE : -ENODATA;

    if (!TAKE(source->has_begun, true) && source->input[0] == GZIP_FIRST_BYTE) {
        source->is_gzipped = inflateInit2(&source->stream, GZIP_WINDOW_BITS) == Z_OK;
        if (!source->is_gzipped)
            return -ENOMEM;
    }
    source->stream.next_in = source->input;
    source->stream.avail_in = (unsigned)got;
    return 0;
}

static int bytes_read(struct source *source, struct evbuffer *into)
{
    z_stream *stream = &source->stream;
    uint8_t output[READ_BYTES];
    int status = stream->avail_in > 0 || source->may_have_more ? 0 : input_fill(source);

    if (status < 0)
        return status;
    if (!source->is_gzipped)
        return evbuffer_add(into, source->input, TAKE(stream->avail_in, 0)) == 0 ? 0 : -ENOMEM;

    stream->next_out = output;
    stream->avail_out = sizeof(output);
    int outcome = inflate(stream, Z_NO_FLUSH);
    if (outcome != Z_OK && outcome != Z_STREAM_END && outcome != Z_BUF_ERROR)
        return -EBADMSG;

    evbuffer_add(into, output, sizeof(output) - stream->avail_out);
    source->is_mid_member = outcome != Z_STREAM_END;
    source->may_have_more = source->is_mid_member && stream->avail_out == 0;
    /* Decoding continues after the end of a gzip member, because concatenated files have
     * several. */
    if (outcome == Z_STREAM_END)
        inflateReset(stream);
    return 0;
}

int source_read(struct source *source, struct evbuffer *into, struct error *error)
{
    int status = bytes_read(source, source->undecoded);

    if (status == -EPIPE || status == -EBADMSG)
        error_set(error, ERROR_INVALID_VALUE, source->name,
                  "is gzipped, and is damaged or cut short", "Make it again, and add --resume");
    else if (status < 0 && status != -EAGAIN && status != -ENODATA)
        return error_set_file(error, "read", source->name, status);
    else if (text_decode(&source->decoder, source->name, source->undecoded, status == -ENODATA,
                         into, error) < 0)
        return -EINVAL;
    return status;
}
