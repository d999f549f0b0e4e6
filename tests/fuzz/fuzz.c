#include "tests/fuzz/fuzz.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_ARENA struct arena *arena = arena_new();

    fuzz_one(bytes_of(data, size), arena);
    return 0;
}

void property_fail(const char *file, int line, const char *property)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, property);
    abort();
}

char *input_take_line(Bytes *input, struct arena *arena)
{
    const uint8_t *newline = memchr(input->data, '\n', input->len);
    size_t length = newline != NULL ? (size_t)(newline - input->data) : input->len;
    size_t taken = length + (newline != NULL);
    char *line = arena_copy(arena, input->data, length);

    *input = bytes_of(input->data + taken, input->len - taken);
    return line;
}

const MessageType *input_take_type(Bytes *input, struct arena *arena)
{
    static const MessageType *const types[] = PB_ALL_MESSAGES;
    const char *name = input_take_line(input, arena);
    size_t hash = 0;

    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_equal(name, types[i]->short_name))
            return types[i];
    for (; *name != '\0'; name++)
        hash = hash * 31 + (unsigned char)*name;
    return types[hash % COUNT_OF(types)];
}

bool type_holds(const MessageType *type, const MessageType *part)
{
    for (unsigned i = 0; i < type->n_fields; i++)
        if (type->fields[i].type == PROTOBUF_C_TYPE_MESSAGE &&
            type_holds(type->fields[i].descriptor, part))
            return true;
    return type == part;
}

void message_require_sendable(const void *message, enum wire_mode mode)
{
    const MessageType *type = ((const ProtobufCMessage *)message)->descriptor;
    AUTO_ARENA struct arena *arena = arena_new();
    void *received = NULL;
    struct error error;

    /* It has a packed list, which the validator does not know. Only protoc ever writes one. */
    if (type_holds(type, PB_SOURCE_NOTE))
        return;
    REQUIRE(wire_decode(arena, type, message_pack(arena, message), mode, &received, &error) == 0);
    REQUIRE(messages_equal(message, received));
}

void error_require_sound(const struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();

    REQUIRE(!text_is_empty(error->code) && !text_is_empty(error->message));
    message_require_sendable(error_to_message(error, arena), WIRE_REQUEST);
}

bool messages_equal(const void *left, const void *right)
{
    AUTO_ARENA struct arena *arena = arena_new();

    return bytes_equal(message_pack(arena, left), message_pack(arena, right));
}
