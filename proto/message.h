/* message.h: Makes, copies and packs protobuf messages that live in arenas. Nothing here is freed
 * on its own. */
#pragma once
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "base/arena.h"

typedef ProtobufCMessageDescriptor MessageType;
typedef ProtobufCFieldDescriptor Field;
typedef ProtobufCBinaryData Bytes;

void *message_new(struct arena *arena, const MessageType *type) __attribute__((returns_nonnull));

size_t message_size(const void *message);
Bytes message_pack(struct arena *arena, const void *message);

/* For bytes that we packed ourselves; all others go through wire_decode. NULL if they are damaged,
 * or would unpack to far more than their own size. */
void *message_unpack(struct arena *arena, const MessageType *type, Bytes bytes);

/* A deep copy; NULL for NULL. */
void *message_copy(struct arena *arena, const void *message);

/* protobuf-c does not mark maps, so they are known by the shape that protoc gives their entries. */
bool field_is_map(const Field *field);

/* Sets a key of the message's map of that name, from text to text. Neither is copied. The map must
 * only ever have grown through this function. */
void message_map_put(void *message, const char *map_name, char *key, char *value,
                     struct arena *arena);

/* Where a message keeps the field of that name; NULL if its type has none. */
void *message_member(const void *message, const char *name);

/* The size of one value of the field in its C structure. */
size_t field_value_size(const Field *field);

static inline Bytes bytes_of(const void *data, size_t size)
{
    return (Bytes){.len = size, .data = (uint8_t *)data};
}

bool bytes_equal(Bytes left, Bytes right);

/* Schemas offer some content as text or as bytes. This gives whichever was set. */
Bytes bytes_or_text(Bytes bytes, const char *text);

static inline Bytes bytes_copy(struct arena *arena, Bytes bytes)
{
    return bytes_of(arena_copy(arena, bytes.data, bytes.len), bytes.len);
}
