/* The input is a line that names a type, and then protobuf bytes. */
#include "proto/codec/json.h"
#include "tests/fuzz/fuzz.h"

/* Jansson refuses what the validator promises to keep out: bad UTF-8, and keys that repeat. */
static void require_printable(const void *message)
{
    AUTO_FREE char *text = json_encode(message);
    AUTO_JSON json_t *tree = json_loads(text, JSON_REJECT_DUPLICATES, NULL);

    REQUIRE(tree != NULL);
}

static ProtobufCMessage *decode(const MessageType *type, Bytes bytes, enum wire_mode mode,
                                struct arena *arena)
{
    ProtobufCMessage *message = NULL;
    struct error error;

    if (wire_decode(arena, type, bytes, mode, &message, &error) == 0) {
        message_require_sendable(message, mode);
        return message;
    }
    error_require_sound(&error);
    /* No input here is large, so this would be protobuf-c refusing what the validator passed. */
    REQUIRE(!error_is(&error, ERROR_TOO_LARGE));
    return NULL;
}

void fuzz_one(Bytes input, struct arena *arena)
{
    const MessageType *type = input_take_type(&input, arena);
    const ProtobufCMessage *request = decode(type, input, WIRE_REQUEST, arena);
    const ProtobufCMessage *reply = decode(type, input, WIRE_REPLY, arena);

    if (reply != NULL)
        require_printable(reply);
    if (request != NULL)
        REQUIRE(request->n_unknown_fields == 0 && reply != NULL && messages_equal(request, reply));
}
