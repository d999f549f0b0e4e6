#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "base/memory.h"
#include "proto/codec/base64.h"
#include "proto/codec/json.h"

/* Any larger double would be rounded up past the largest double when it is printed with 15
 * digits. */
#define PRINTED_DOUBLE_MAX 1.79769313486231e308

static json_t *message_write(const ProtobufCMessage *message);

static const void *member_of(const void *message, unsigned offset)
{
    return (const char *)message + offset;
}

static json_t *bytes_write(Bytes bytes)
{
    AUTO_ARENA struct arena *scratch = arena_new();

    return json_string_nocheck(base64_encode(scratch, bytes));
}

static json_t *double_write(double number)
{
    if (isnan(number))
        return json_string("NaN");
    if (isinf(number))
        return json_string(number > 0 ? "Infinity" : "-Infinity");
    return json_real(MAX(-PRINTED_DOUBLE_MAX, MIN(number, PRINTED_DOUBLE_MAX)));
}

static json_t *value_write(const Field *field, const void *slot)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
        return json_integer(*(const int32_t *)slot);
    case PROTOBUF_C_TYPE_UINT32:
        return json_integer(*(const uint32_t *)slot);
    case PROTOBUF_C_TYPE_UINT64:
        return json_sprintf("%" PRIu64, *(const uint64_t *)slot);
    case PROTOBUF_C_TYPE_DOUBLE:
        return double_write(*(const double *)slot);
    case PROTOBUF_C_TYPE_BOOL:
        return json_boolean(*(const protobuf_c_boolean *)slot);
    case PROTOBUF_C_TYPE_STRING:
        return json_string_nocheck(*(char *const *)slot);
    case PROTOBUF_C_TYPE_BYTES:
        return bytes_write(*(const Bytes *)slot);
    default:
        return message_write(*(ProtobufCMessage *const *)slot);
    }
}

static json_t *map_write(const Field *field, void *const *entries, size_t count)
{
    const Field *parts = ((const MessageType *)field->descriptor)->fields;
    json_t *object = json_object();

    for (size_t i = 0; i < count; i++)
        json_object_set_new(object, *(char *const *)member_of(entries[i], parts[0].offset),
                            value_write(&parts[1], member_of(entries[i], parts[1].offset)));
    return object;
}

static json_t *list_write(const Field *field, const char *elements, size_t count)
{
    json_t *array = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, value_write(field, elements + i * field_value_size(field)));
    return array;
}

/* Converts one field to JSON. Returns NULL if the field is absent. */
static json_t *field_write(const Field *field, const ProtobufCMessage *message)
{
    const void *slot = member_of(message, field->offset);
    const void *quantifier = member_of(message, field->quantifier_offset);

    if (field_is_map(field))
        return map_write(field, *(void *const *const *)slot, *(const size_t *)quantifier);
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return list_write(field, *(char *const *)slot, *(const size_t *)quantifier);
    if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) && *(const uint32_t *)quantifier != field->id)
        return NULL;
    return value_write(field, slot);
}

static json_t *message_write(const ProtobufCMessage *message)
{
    if (message == NULL)
        return NULL;

    json_t *object = json_object();
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const Field *field = &message->descriptor->fields[i];
        json_t *value = field_write(field, message);
        if (value != NULL)
            json_object_set_new_nocheck(object, field->name, value);
    }
    return object;
}

json_t *json_from_message(const void *message)
{
    return message_write(message);
}

char *json_encode_tree(const json_t *tree)
{
    /* Numbers are printed with 15 digits. With Jansson's default of 17, 9.8 would read
     * 9.8000000000000007. */
    return memory_require(json_dumps(tree, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)));
}

char *json_encode(const void *message)
{
    AUTO_JSON json_t *tree = message_write(message);

    return json_encode_tree(tree);
}
