/* message.h: Makes, copies and packs protobuf messages. They are allocated in arenas, and are never
 * freed individually. */
#pragma once
#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <string.h>

#include "base/arena.h"

typedef ProtobufCMessageDescriptor MessageType;
typedef ProtobufCFieldDescriptor Field;
typedef ProtobufCBinaryData Bytes;

void *message_new(struct arena *arena, const MessageType *type) __attribute__((returns_nonnull));

size_t message_size(const void *message);
Bytes message_pack(struct arena *arena, const void *message);

/* Unpacks bytes that Sandgate packed itself. Use wire_decode for all other bytes. Returns NULL if
 * the bytes are damaged, or would unpack to far more than their own size. */
void *message_unpack(struct arena *arena, const MessageType *type, Bytes bytes);

/* Returns a deep copy, or NULL if the message is NULL. */
void *message_copy(struct arena *arena, const void *message);

/* Reports whether a field is a map. protobuf-c does not mark maps, so this recognizes the entry
 * type that protoc generates for them. */
bool field_is_map(const Field *field);

/* Sets a key in the message's string-to-string map of that name. The key and the value are not
 * copied. The map must have been allocated only by this function. */
void message_map_put(void *message, const char *map_name, char *key, char *value,
                     struct arena *arena);

/* Returns the address of the message's field with that name, or NULL if its type has no such
 * field. */
void *message_member(const void *message, const char *name);

/* Returns the size of one value of the field in its C structure. */
size_t field_value_size(const Field *field);

static inline Bytes bytes_of(const void *data, size_t size)
{
    return (Bytes){.len = size, .data = (uint8_t *)data};
}

static inline Bytes bytes_of_text(const char *text)
{
    return bytes_of(text, strlen(text));
}

static inline bool bytes_contain(Bytes bytes, const char *text)
{
    return bytes.len > 0 && memmem(bytes.data, bytes.len, text, strlen(text)) != NULL;
}

bool bytes_equal(Bytes left, Bytes right);

/* Some messages accept their content in either a text field or a bytes field. This returns
 * whichever was set. */
Bytes bytes_or_text(Bytes bytes, const char *text);

static inline Bytes bytes_copy(struct arena *arena, Bytes bytes)
{
    return bytes_of(arena_copy(arena, bytes.data, bytes.len), bytes.len);
}
