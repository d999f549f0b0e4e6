#include "clients/cli/batch/gzip_member.h"

#include <errno.h>
#include <zlib.h>

#include "base/memory.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define MEMORY_LEVEL 8

Bytes gzip_member_pack(Bytes text, struct arena *arena)
{
    z_stream stream = {.next_in = text.data, .avail_in = (unsigned)text.len};
    int outcome = deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                               MEMORY_LEVEL, Z_DEFAULT_STRATEGY);

    memory_require(outcome == Z_OK ? &stream : NULL);
    stream.avail_out = (unsigned)deflateBound(&stream, text.len);

    uint8_t *member = stream.next_out = arena_take_raw(arena, stream.avail_out);
    deflate(&stream, Z_FINISH);
    deflateEnd(&stream);
    return bytes_of(member, stream.total_out);
}

int gzip_member_unpack(Bytes member, size_t text_size, struct arena *arena, Bytes *ret_text)
{
    Bytes text = bytes_of(arena_take_raw(arena, text_size), text_size);
    z_stream stream = {.next_in = member.data,
                       .avail_in = (unsigned)member.len,
                       .next_out = text.data,
                       .avail_out = (unsigned)text.len};

    memory_require(inflateInit2(&stream, GZIP_WINDOW_BITS) == Z_OK ? &stream : NULL);
    bool is_whole = inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
    inflateEnd(&stream);
    *ret_text = text;
    return is_whole ? 0 : -EBADMSG;
}
