/* framing.h: Encodes and decodes NNG's request/reply wire protocol. Nothing here touches a socket.
 *
 * Each side starts with an 8-byte greeting. A message is then a 64-bit length, after one more byte
 * on a Unix socket, and its content. The content starts with 32-bit words that end at the first
 * with its top bit set, and a reply repeats them. The rest is an Envelope or a Reply. */
#pragma once
#include "proto/message.h"
#include "proto/schema.h"

#define FRAMING_GREETING_BYTES 8
#define FRAMING_REQUEST_GREETING "\0SP\0\0\x30\0\0"
#define FRAMING_REPLY_GREETING "\0SP\0\0\x31\0\0"
#define FRAMING_HEADER_BYTES_MAX 9

/* The backtrace routes a reply back to its request. It has a 32-bit word for each NNG device on the
 * way, and then a request id. */
struct backtrace {
    uint8_t bytes[8 * sizeof(uint32_t)];
    size_t size;
};

size_t framing_header_bytes(bool is_unix);

/* Returns the size of the message's content, or UINT64_MAX if this is not a valid header. */
uint64_t framing_read_header(const uint8_t *header, bool is_unix);
void framing_write_header(uint8_t *header, bool is_unix, uint64_t size);

/* Takes the backtrace off the front of the content. Returns -EPROTO if it is missing or too
 * long. */
int framing_take_backtrace(Bytes *content, struct backtrace *ret_backtrace);

/* Reads the method and the token from the first bytes of an Envelope, before its body has come. */
PbEnvelope *framing_peek_envelope(Bytes start, struct arena *arena);
