#include "proto/codec/wire.h"

#include <assert.h>
#include <stdio.h>

#include "base/index.h"
#include "base/text.h"

/* No type in the schema is recursive, which a test checks, so the recursion here is shallow. */

#define FIELDS_MAX 64
#define MAP_ENTRIES_MAX 65536
#define PREFIX_BYTES_MAX 5

struct cursor {
    const uint8_t *next;
    const uint8_t *end;
};

/* This is one field as it appears on the wire. */
struct item {
    uint32_t number;
    unsigned wire_type;
    uint64_t integer;
    Bytes payload;
};

/* This records the fields that have been seen so far in one message. */
struct walk {
    const MessageType *type;
    enum wire_mode mode;
    struct arena *scratch;
    uint64_t seen_fields;
    struct index seen_keys;
};

static int message_check(const MessageType *type, Bytes bytes, enum wire_mode mode,
                         struct arena *scratch, struct error *error);

static bool varint_read(struct cursor *cursor, uint64_t *ret_value)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64 && cursor->next < cursor->end; shift += 7) {
        uint8_t byte = *cursor->next++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *ret_value = value;
            return shift < 63 || byte <= 1;
        }
    }
    return false;
}

/* Reads a tag or a length. Like protobuf-c, it refuses a varint that is padded beyond what 32 bits
 * need. */
static bool prefix_read(struct cursor *cursor, uint64_t *ret_value)
{
    const uint8_t *start = cursor->next;

    return varint_read(cursor, ret_value) && cursor->next - start <= PREFIX_BYTES_MAX;
}

static bool item_read(struct cursor *cursor, struct item *item)
{
    uint64_t tag = 0;
    uint64_t size = 0;

    if (!prefix_read(cursor, &tag) || tag > UINT32_MAX || tag >> 3 == 0)
        return false;
    *item = (struct item){.number = (uint32_t)(tag >> 3), .wire_type = tag & 7};

    if (item->wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
        return varint_read(cursor, &item->integer);
    if (item->wire_type == PROTOBUF_C_WIRE_TYPE_64BIT)
        size = 8;
    else if (item->wire_type == PROTOBUF_C_WIRE_TYPE_32BIT)
        size = 4;
    else if (item->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || !prefix_read(cursor, &size))
        return false;

    if (size > (uint64_t)(cursor->end - cursor->next))
        return false;
    item->payload = bytes_of(cursor->next, size);
    cursor->next += size;
    return true;
}

static struct cursor cursor_of(Bytes bytes)
{
    return (struct cursor){bytes.data, bytes.len > 0 ? bytes.data + bytes.len : bytes.data};
}

static bool item_fits_field(const struct item *item, const Field *field)
{
    bool is_varint = item->wire_type == PROTOBUF_C_WIRE_TYPE_VARINT;

    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return item->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    case PROTOBUF_C_TYPE_DOUBLE:
        return item->wire_type == PROTOBUF_C_WIRE_TYPE_64BIT;
    case PROTOBUF_C_TYPE_UINT32:
        return is_varint && item->integer <= UINT32_MAX;
    case PROTOBUF_C_TYPE_INT32:
        return is_varint && (int64_t)item->integer == (int32_t)item->integer;
    default:
        return is_varint;
    }
}

/* Returns the field's bit in `seen_fields`. The members of a oneof share one bit. */
static uint64_t field_bit(const MessageType *type, const Field *field)
{
    const Field *first = field;

    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        for (first = type->fields; first->quantifier_offset != field->quantifier_offset;)
            first++;
    assert(first - type->fields < FIELDS_MAX);
    return UINT64_C(1) << (first - type->fields);
}

static int map_key_check(struct walk *walk, const Field *field, Bytes entry, struct error *error)
{
    struct cursor cursor = cursor_of(entry);
    struct item item;
    Bytes key = bytes_of("", 0);

    while (item_read(&cursor, &item))
        if (item.number == 1)
            key = item.payload;

    char *name = arena_format(walk->scratch, "%s.%.*s", field->name, (int)key.len, key.data);
    if (index_find(&walk->seen_keys, name) != NULL)
        return error_set(error, ERROR_DUPLICATE_KEY, name);
    if (walk->seen_keys.count >= MAP_ENTRIES_MAX)
        return error_set(error, ERROR_TOO_LARGE, field->name, "65536 entries", "Send fewer");
    index_add(&walk->seen_keys, name, name);
    return 0;
}

static int unknown_field_check(const struct walk *walk, uint32_t number, struct error *error)
{
    char text[16];

    if (walk->mode == WIRE_REPLY)
        return 0;
    snprintf(text, sizeof(text), "%u", number);
    return error_set(error, ERROR_UNKNOWN_FIELD_NUMBER, walk->type->name, text);
}

static int item_check(struct walk *walk, const struct item *item, struct error *error)
{
    const Field *field = protobuf_c_message_descriptor_get_field(walk->type, item->number);

    if (field == NULL)
        return unknown_field_check(walk, item->number, error);
    if (!item_fits_field(item, field))
        return error_set(error, ERROR_INVALID_VALUE, field->name,
                         "has the wrong type or is out of range",
                         "Generate your client from this version's .proto files");

    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        uint64_t bit = field_bit(walk->type, field);
        if (walk->seen_fields & bit)
            return error_set(error, ERROR_DUPLICATE_KEY, field->name);
        walk->seen_fields |= bit;
    }
    if (field->type == PROTOBUF_C_TYPE_STRING &&
        !text_is_valid(item->payload.data, item->payload.len))
        return error_set(error, ERROR_INVALID_VALUE, field->name, "holds a NUL or is not UTF-8",
                         "Send text here, and other data in a bytes field such as stdin_bytes");
    if (field->type != PROTOBUF_C_TYPE_MESSAGE)
        return 0;

    int status = message_check(field->descriptor, item->payload, walk->mode, walk->scratch, error);
    if (status < 0 || !field_is_map(field))
        return status;
    return map_key_check(walk, field, item->payload, error);
}

static int message_check(const MessageType *type, Bytes bytes, enum wire_mode mode,
                         struct arena *scratch, struct error *error)
{
    struct walk walk = {.type = type, .mode = mode, .scratch = scratch};
    struct cursor cursor = cursor_of(bytes);
    struct item item;
    int status = 0;

    while (status == 0 && cursor.next != cursor.end) {
        if (item_read(&cursor, &item))
            status = item_check(&walk, &item, error);
        else
            status = error_set(error, ERROR_REQUEST_MALFORMED, type->name,
                               "it is cut short, or is not protobuf", "protobuf");
    }
    index_clear(&walk.seen_keys, NULL);
    return status;
}

int wire_decode(struct arena *arena, const MessageType *type, Bytes bytes, enum wire_mode mode,
                void *ret_message, struct error *error)
{
    AUTO_ARENA struct arena *scratch = arena_new();
    int status = message_check(type, bytes, mode, scratch, error);
    if (status < 0)
        return status;

    void *message = message_unpack(arena, type, bytes);
    if (message == NULL)
        return error_set(error, ERROR_TOO_LARGE, type->name, "memory for its size",
                         "Send fewer list entries in one message");
    memcpy(ret_message, &message, sizeof(message));
    return 0;
}
