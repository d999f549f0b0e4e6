/* wire.h: Decodes and validates all protobuf bytes that come from another process.
 *
 * protobuf-c alone would cut a string at a NUL, pass bad UTF-8, and keep unknown fields and
 * repeated keys. Then what the gate approved could differ from what the caller meant, so the bytes
 * are first checked against the descriptor. */
#pragma once
#include "proto/error.h"

enum wire_mode {
    /* Unknown fields are refused, because they may be restrictions that would be ignored. */
    WIRE_REQUEST,
    /* Unknown fields are skipped, so that a client keeps working when its broker is upgraded. */
    WIRE_REPLY,
};

/* Validates and decodes a message, which is allocated in the arena and shares no memory with
 * `bytes`. */
int wire_decode(struct arena *arena, const MessageType *type, Bytes bytes, enum wire_mode mode,
                void *ret_message, struct error *error);
