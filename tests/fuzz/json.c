/* The input is a line that names a type, and then JSON. */
#include "proto/codec/json.h"
#include "tests/fuzz/fuzz.h"

/* People write these as "90s", "2G" or a list, and they are never printed. */
static bool type_is_only_read(const MessageType *type)
{
    return type_holds(type, PB_DURATION) || type_holds(type, PB_SIZE) ||
           type_holds(type, PB_NAME_SET);
}

/* Texts are compared, and not messages, because we print 15 digits of a double. */
static void require_round_trip(const ProtobufCMessage *message, struct arena *arena)
{
    AUTO_FREE char *text = json_encode(message);
    void *again = NULL;
    struct error error;

    REQUIRE(json_decode(arena, message->descriptor, text, strlen(text), &again, &error) == 0);

    AUTO_FREE char *text_again = json_encode(again);
    REQUIRE(text_equal(text, text_again));
}

void fuzz_one(Bytes input, struct arena *arena)
{
    const MessageType *type = input_take_type(&input, arena);
    ProtobufCMessage *message = NULL;
    struct error error;

    if (json_decode(arena, type, (const char *)input.data, input.len, &message, &error) < 0) {
        error_require_sound(&error);
        return;
    }

    /* No field takes a NUL, so one that got through has cut a value short. */
    size_t mark = text_mark_length(input.data, input.len);
    AUTO_JSON json_t *strict =
        json_loadb((const char *)input.data + mark, input.len - mark, JSON_DECODE_ANY, NULL);
    REQUIRE(strict != NULL);

    message_require_sendable(message, WIRE_REQUEST);
    if (!type_is_only_read(type))
        require_round_trip(message, arena);
}
