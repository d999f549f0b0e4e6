/* wire.h: Decodes and validates all protobuf bytes that come from another process.
 *
 * protobuf-c alone would cut a string at a NUL, pass bad UTF-8, and keep unknown fields and
 * repeated keys. Then what the gate approved could differ from what the caller meant, so the bytes
 * are first checked against the descriptor. */
#pragma once
#include "proto/error.h"

enum wire_mode {
    WIRE_REQUEST, /* Unknown fields are refused: they may be restrictions that we would ignore. */
    WIRE_REPLY,   /* Unknown fields are skipped, so a client outlives its broker's upgrade. */
};

/* The message lives in the arena and shares nothing with `bytes`. */
int wire_decode(struct arena *arena, const MessageType *type, Bytes bytes, enum wire_mode mode,
                void *ret_message, struct error *error);
