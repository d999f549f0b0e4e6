#include "proto/message.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/* Unpacking has a memory budget, because an empty sub-message takes two bytes on the wire but a
 * whole structure in memory. The fixed part is enough for the most arguments or files that a
 * request may have. */
#define BUDGET_FIXED_BYTES (32 * MIB)
#define BUDGET_FACTOR 2
#define ALLOCATION_OVERHEAD_BYTES 16

struct budget {
    struct arena *arena;
    size_t left_bytes;
};

void *message_new(struct arena *arena, const MessageType *type)
{
    void *message = arena_take_raw(arena, type->sizeof_message);

    protobuf_c_message_init(type, message);
    return message;
}

size_t message_size(const void *message)
{
    return protobuf_c_message_get_packed_size(message);
}

Bytes message_pack(struct arena *arena, const void *message)
{
    uint8_t *data = arena_take_raw(arena, message_size(message));

    return bytes_of(data, protobuf_c_message_pack(message, data));
}

static void *budget_take(void *context, size_t size)
{
    struct budget *budget = context;

    if (size + ALLOCATION_OVERHEAD_BYTES > budget->left_bytes)
        return NULL;
    budget->left_bytes -= size + ALLOCATION_OVERHEAD_BYTES;
    return arena_take_raw(budget->arena, size);
}

static void budget_return(void *context, void *block)
{
    /* Nothing is freed here, because the memory belongs to the arena. */
}

static void *unpack_within(struct arena *arena, const MessageType *type, Bytes bytes, size_t limit)
{
    struct budget budget = {.arena = arena, .left_bytes = limit};
    ProtobufCAllocator allocator = {
        .alloc = budget_take,
        .free = budget_return,
        .allocator_data = &budget,
    };

    return protobuf_c_message_unpack(type, &allocator, bytes.len, bytes.data);
}

void *message_unpack(struct arena *arena, const MessageType *type, Bytes bytes)
{
    return unpack_within(arena, type, bytes, BUDGET_FIXED_BYTES + BUDGET_FACTOR * bytes.len);
}

void *message_copy(struct arena *arena, const void *message)
{
    if (message == NULL)
        return NULL;

    AUTO_ARENA struct arena *scratch = arena_new();
    const MessageType *type = ((const ProtobufCMessage *)message)->descriptor;
    return memory_require(unpack_within(arena, type, message_pack(scratch, message), SIZE_MAX));
}

bool field_is_map(const Field *field)
{
    if (field->label != PROTOBUF_C_LABEL_REPEATED || field->type != PROTOBUF_C_TYPE_MESSAGE)
        return false;

    const MessageType *entry = field->descriptor;
    return entry->n_fields == 2 && text_ends_with(entry->name, "Entry") &&
           text_equal(entry->fields[0].name, "key");
}

size_t field_value_size(const Field *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(Bytes);
    default:
        return sizeof(uint32_t);
    }
}

Bytes bytes_or_text(Bytes bytes, const char *text)
{
    return bytes.len > 0 ? bytes : bytes_of(text, strlen(text));
}

void message_map_put(void *message, const char *map_name, char *key, char *value,
                     struct arena *arena)
{
    /* All protobuf-c maps from string to string have this entry layout. */
    struct entry {
        ProtobufCMessage base;
        char *key;
        char *value;
    };
    const MessageType *type = ((ProtobufCMessage *)message)->descriptor;
    const Field *field = protobuf_c_message_descriptor_get_field_by_name(type, map_name);
    struct entry ***entries = (struct entry ***)((char *)message + field->offset);
    size_t *count = (size_t *)((char *)message + field->quantifier_offset);
    size_t at = 0;

    while (at < *count && strcmp((*entries)[at]->key, key) != 0)
        at++;
    if (at == *count)
        ARENA_APPEND(arena, *entries, *count, message_new(arena, field->descriptor));
    (*entries)[at]->key = key;
    (*entries)[at]->value = value;
}

void *message_member(const void *message, const char *name)
{
    const MessageType *type = ((const ProtobufCMessage *)message)->descriptor;
    const Field *field = protobuf_c_message_descriptor_get_field_by_name(type, name);

    return field != NULL ? (char *)message + field->offset : NULL;
}

bool bytes_equal(Bytes left, Bytes right)
{
    return left.len == right.len && (left.len == 0 || memcmp(left.data, right.data, left.len) == 0);
}
