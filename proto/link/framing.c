#include "proto/link/framing.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "proto/message.h"

#define UNIX_MESSAGE_TYPE 1
#define TOP_BIT 0x80

/* Protobuf's tags for the Envelope's first two fields. */
#define TAG_METHOD 0x0a
#define TAG_TOKEN 0x12

size_t framing_header_bytes(bool is_unix)
{
    return sizeof(uint64_t) + is_unix;
}

uint64_t framing_read_header(const uint8_t *header, bool is_unix)
{
    uint64_t size;

    memcpy(&size, header + is_unix, sizeof(size));
    return is_unix && header[0] != UNIX_MESSAGE_TYPE ? UINT64_MAX : be64toh(size);
}

void framing_write_header(uint8_t *header, bool is_unix, uint64_t size)
{
    header[0] = UNIX_MESSAGE_TYPE;
    size = htobe64(size);
    memcpy(header + is_unix, &size, sizeof(size));
}

int framing_take_backtrace(Bytes *content, struct backtrace *ret_backtrace)
{
    for (size_t size = sizeof(uint32_t);
         size <= sizeof(ret_backtrace->bytes) && size <= content->len; size += sizeof(uint32_t)) {
        if (content->data[size - sizeof(uint32_t)] & TOP_BIT) {
            memcpy(ret_backtrace->bytes, content->data, size);
            ret_backtrace->size = size;
            *content = bytes_of(content->data + size, content->len - size);
            return 0;
        }
    }
    return -EPROTO;
}

/* Every method and every token is under 128 bytes, so its length takes one byte. */
PbEnvelope *framing_peek_envelope(Bytes start, struct arena *arena)
{
    PbEnvelope *envelope = pb_envelope_new(arena);

    for (size_t at = 0; at + 2 <= start.len; at += 2 + start.data[at + 1]) {
        uint8_t tag = start.data[at];
        uint8_t size = start.data[at + 1];

        if ((tag != TAG_METHOD && tag != TAG_TOKEN) || (size & TOP_BIT) ||
            at + 2 + size > start.len)
            break;
        *(tag == TAG_METHOD ? &envelope->method : &envelope->token) =
            text_from_bytes(arena, start.data + at + 2, size);
    }
    return envelope;
}
