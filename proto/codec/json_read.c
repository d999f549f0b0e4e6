#include <ctype.h>

#include "base/text.h"
#include "base/units.h"
#include "proto/codec/base64.h"
#include "proto/codec/json.h"
#include "proto/codec/unknown_key.h"

/* A double holds every integer of 15 digits exactly. Larger integers are refused. */
#define EXACT_INTEGER_MAX 999999999999999.0

struct reader {
    struct arena *arena;
    enum json_dialect dialect;
    struct error *error;
};

/* Reads one JSON value into the C value at `slot`. */
typedef int value_reader(struct reader *reader, json_t *value, const char *path, void *slot);

static int message_read(struct reader *reader, json_t *value, const char *path,
                        ProtobufCMessage *message);

char *json_path_join(struct arena *arena, const char *parent, const char *key)
{
    return arena_format(arena, "%s%s%s", parent, text_is_empty(parent) ? "" : ".", key);
}

static int mismatch(struct reader *reader, const char *path, const char *wanted,
                    const char *example)
{
    return error_set(reader->error, ERROR_INVALID_VALUE, text_is_empty(path) ? "the input" : path,
                     arena_format(reader->arena, "must be %s", wanted),
                     arena_format(reader->arena, "Write it like %s", example));
}

/* Returns a JSON string's text. Returns NULL for any other value, and for a string with a NUL,
 * which would cut the text short. */
static const char *text_of(const json_t *value)
{
    const char *text = json_string_value(value);

    return text != NULL && strlen(text) == json_string_length(value) ? text : NULL;
}

static bool number_of(json_t *value, double *ret_number)
{
    if (json_is_number(value)) {
        *ret_number = json_number_value(value);
        return true;
    }

    const char *text = text_of(value);
    if (text == NULL)
        return false;

    if (units_parse_number(text, ret_number) == 0)
        return true;

    AUTO_JSON json_t *parsed = json_loads(text, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    *ret_number = json_number_value(parsed);
    return json_is_number(parsed);
}

static int integer_read(struct reader *reader, json_t *value, const char *path, double lowest,
                        double highest, double *ret_number)
{
    double number = 0;

    if (!number_of(value, &number) || number < lowest || number > highest ||
        number != (double)(int64_t)number)
        return mismatch(
            reader, path,
            arena_format(reader->arena, "a whole number from %.0f to %.0f", lowest, highest),
            "64, with no unit");
    *ret_number = number;
    return 0;
}

static int int32_read(struct reader *reader, json_t *value, const char *path, void *slot)
{
    double number = 0;
    int status = integer_read(reader, value, path, INT32_MIN, INT32_MAX, &number);

    *(int32_t *)slot = (int32_t)number;
    return status;
}

static int uint32_read(struct reader *reader, json_t *value, const char *path, void *slot)
{
    double number = 0;
    int status = integer_read(reader, value, path, 0, UINT32_MAX, &number);

    *(uint32_t *)slot = (uint32_t)number;
    return status;
}

static int uint64_read(struct reader *reader, json_t *value, const char *path, void *slot)
{
    double number = 0;
    int status = integer_read(reader, value, path, 0, EXACT_INTEGER_MAX, &number);

    *(uint64_t *)slot = (uint64_t)number;
    return status;
}

static int double_read(struct reader *reader, json_t *value, const char *path, void *slot)
{
    bool is_cpus = text_ends_with(path, ".cpus") && text_of(value) != NULL;

    if (number_of(value, slot) || (is_cpus && units_parse_cpus(text_of(value), slot) == 0))
        return 0;
    return mismatch(reader, path, "a number", "1.5");
}

/* Returns 1 for true, 0 for false, and -1 for any other value. */
static int truth_of(const struct reader *reader, const json_t *value)
{
    static const char *const words[] = {"no", "yes", "off", "on"};

    for (size_t i = 0; reader->dialect == JSON_DIALECT_YAML && i < COUNT_OF(words); i++)
        if (strcasecmp(text_or_empty(text_of(value)), words[i]) == 0)
            return (int)i % 2;
    return json_is_boolean(value) ? json_is_true(value) : -1;
}

static int bool_read(struct reader *reader, json_t *value, const char *path, void *slot)
{
    if (truth_of(reader, value) < 0)
        return mismatch(reader, path, "true or false", "true, without quotes");
    *(protobuf_c_boolean *)slot = truth_of(reader, value);
    return 0;
}

static int string_read(struct reader *reader, json_t *value, const char *path, void *slot)
{
    if (reader->dialect == JSON_DIALECT_YAML && json_is_boolean(value)) {
        *(const char **)slot = json_is_true(value) ? "true" : "false";
        return 0;
    }
    if (!json_is_string(value))
        return mismatch(reader, path, "text", "\"text\"");
    if (!text_is_valid(json_string_value(value), json_string_length(value)))
        return error_set(reader->error, ERROR_INVALID_VALUE, path,
                         text_of(value) == NULL ? "holds a NUL" : "is not UTF-8 text",
                         text_of(value) == NULL
                             ? "Send such data as base64 in a bytes field, such as stdin_bytes"
                             : "Save it as UTF-8, with no lone surrogate such as \\ud83d");
    *(char **)slot = arena_string(reader->arena, json_string_value(value));
    return 0;
}

static int bytes_read(struct reader *reader, json_t *value, const char *path, void *slot)
{
    const char *text = text_of(value);

    if (text == NULL || base64_decode(reader->arena, text, slot) < 0)
        return mismatch(reader, path, "base64", "\"aGk=\"");
    return 0;
}

static value_reader *const scalar_readers[] = {
    [PROTOBUF_C_TYPE_INT32] = int32_read,   [PROTOBUF_C_TYPE_UINT32] = uint32_read,
    [PROTOBUF_C_TYPE_UINT64] = uint64_read, [PROTOBUF_C_TYPE_DOUBLE] = double_read,
    [PROTOBUF_C_TYPE_BOOL] = bool_read,     [PROTOBUF_C_TYPE_STRING] = string_read,
    [PROTOBUF_C_TYPE_BYTES] = bytes_read,
};

static int value_read(struct reader *reader, const Field *field, json_t *value, const char *path,
                      void *slot)
{
    if (field->type != PROTOBUF_C_TYPE_MESSAGE)
        return scalar_readers[field->type](reader, value, path, slot);

    ProtobufCMessage *message = message_new(reader->arena, field->descriptor);
    *(ProtobufCMessage **)slot = message;
    return message_read(reader, value, path, message);
}

static void *member_of(void *message, unsigned offset)
{
    return (char *)message + offset;
}

static char *elements_allocate(struct reader *reader, const Field *field, void *message,
                               size_t count)
{
    char *elements = arena_take(reader->arena, count * field_value_size(field));

    *(size_t *)member_of(message, field->quantifier_offset) = count;
    *(void **)member_of(message, field->offset) = elements;
    return elements;
}

static int list_read(struct reader *reader, const Field *field, json_t *value, const char *path,
                     void *message)
{
    if (!json_is_array(value))
        return mismatch(reader, path, "a list", "[\"one\", \"two\"]");

    char *elements = elements_allocate(reader, field, message, json_array_size(value));
    int status = 0;
    for (size_t i = 0; status == 0 && i < json_array_size(value); i++)
        status = value_read(reader, field, json_array_get(value, i),
                            arena_format(reader->arena, "%s[%zu]", path, i),
                            elements + i * field_value_size(field));
    return status;
}

static int map_read(struct reader *reader, const Field *field, json_t *value, const char *path,
                    void *message)
{
    if (!json_is_object(value))
        return mismatch(reader, path, "a map of names to values", "{\"name\": ...}");

    const MessageType *type = field->descriptor;
    void **entries = (void **)elements_allocate(reader, field, message, json_object_size(value));
    int status = 0;

    for (void *at = json_object_iter(value); status == 0 && at != NULL;
         at = json_object_iter_next(value, at)) {
        const char *key = json_object_iter_key(at);
        void *entry = message_new(reader->arena, type);

        *entries++ = entry;
        *(char **)member_of(entry, type->fields[0].offset) = arena_string(reader->arena, key);
        status = value_read(reader, &type->fields[1], json_object_iter_value(at),
                            json_path_join(reader->arena, path, key),
                            member_of(entry, type->fields[1].offset));
    }
    return status;
}

static bool is_camel_case_of(const char *key, const char *name)
{
    for (; *name != '\0'; name++, key++) {
        int wanted = *name == '_' ? toupper((unsigned char)*++name) : *name;
        if (*key != wanted)
            return false;
    }
    return *key == '\0';
}

static int key_refuse(const MessageType *type, const char *key, const char *path,
                      struct error *error)
{
    AUTO_ARENA struct arena *arena = arena_new();
    struct string_list keys = {0};
    struct string_list inner_keys = {0};

    for (const Field *field = type->fields; field < type->fields + type->n_fields; field++) {
        const MessageType *inner = field->descriptor;
        bool has_keys = field->type == PROTOBUF_C_TYPE_MESSAGE && !field_is_map(field) &&
                        inner != PB_DURATION && inner != PB_SIZE && inner != PB_NAME_SET;

        string_list_add(&keys, arena, "%s", field->name);
        for (unsigned i = 0; has_keys && i < inner->n_fields; i++)
            string_list_add(&inner_keys, arena, "%s%s.%s", field->name,
                            field->label == PROTOBUF_C_LABEL_REPEATED ? "[]" : "",
                            inner->fields[i].name);
    }
    return unknown_key_refuse(key, path, &keys, &inner_keys, error);
}

static int field_find(struct reader *reader, const MessageType *type, const char *key,
                      const char *path, const Field **ret_field)
{
    for (unsigned i = 0; i < type->n_fields; i++) {
        if (text_equal(key, type->fields[i].name) || is_camel_case_of(key, type->fields[i].name)) {
            *ret_field = &type->fields[i];
            return 0;
        }
    }
    key_refuse(type, key, path, reader->error);
    return -EINVAL;
}

static int field_read(struct reader *reader, json_t *object, const char *key, const char *path,
                      ProtobufCMessage *message)
{
    json_t *value = json_object_get(object, key);
    const Field *field = NULL;
    int status = field_find(reader, message->descriptor, key, path, &field);
    if (status < 0)
        return status;

    if (!text_equal(key, field->name) && json_object_get(object, field->name) != NULL)
        return error_set(reader->error, ERROR_DUPLICATE_KEY, path);
    if (json_is_null(value) && reader->dialect == JSON_DIALECT_YAML)
        return error_set(reader->error, ERROR_INVALID_VALUE, path, "has no value",
                         "Give it one, check the indentation of the next line, or remove it");
    if (json_is_null(value))
        return 0;

    if (field_is_map(field))
        return map_read(reader, field, value, path, message);
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return list_read(reader, field, value, path, message);
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
        uint32_t *chosen = member_of(message, field->quantifier_offset);
        if (*chosen != 0)
            return error_set(reader->error, ERROR_INVALID_VALUE, path,
                             "excludes another key that was given", "Keep one of the two");
        *chosen = field->id;
    }
    return value_read(reader, field, value, path, member_of(message, field->offset));
}

static int duration_read(struct reader *reader, json_t *value, const char *path,
                         PbDuration *duration)
{
    const char *text = text_of(value);

    if (text == NULL || units_parse_duration(text, &duration->ms) < 0)
        return mismatch(reader, path, "a duration", "90s, 1.5m or 1h30m");
    return 0;
}

static int size_read(struct reader *reader, json_t *value, const char *path, PbSize *size)
{
    const char *text = text_of(value);

    if (text == NULL || units_parse_size(text, &size->bytes) < 0)
        return mismatch(reader, path, "a size with a unit", "512M or 2GiB");
    return 0;
}

static int name_set_read(struct reader *reader, json_t *value, const char *path, PbNameSet *set)
{
    if (json_is_array(value))
        return list_read(reader, &PB_NAME_SET->fields[0], value, path, set);
    if (truth_of(reader, value) == 1 || text_equal(text_or_empty(text_of(value)), "*"))
        ARENA_APPEND(reader->arena, set->names, set->n_names, "*");
    else if (truth_of(reader, value) != 0)
        return mismatch(reader, path, "true, false, \"*\" or a list of names", "[one, two]");
    return 0;
}

static int message_read(struct reader *reader, json_t *value, const char *path,
                        ProtobufCMessage *message)
{
    if (message->descriptor == PB_DURATION)
        return duration_read(reader, value, path, (PbDuration *)message);
    if (message->descriptor == PB_SIZE)
        return size_read(reader, value, path, (PbSize *)message);
    if (message->descriptor == PB_NAME_SET)
        return name_set_read(reader, value, path, (PbNameSet *)message);
    if (!json_is_object(value))
        return mismatch(reader, path, "a map of keys to values",
                        message->descriptor->n_fields == 0
                            ? "{}"
                            : arena_format(reader->arena, "{\"%s\": ...}",
                                           message->descriptor->fields[0].name));

    int status = 0;
    for (void *at = json_object_iter(value); status == 0 && at != NULL;
         at = json_object_iter_next(value, at)) {
        const char *key = json_object_iter_key(at);
        status = field_read(reader, value, key, json_path_join(reader->arena, path, key), message);
    }
    return status;
}

int json_to_message(struct arena *arena, const MessageType *type, json_t *tree,
                    enum json_dialect dialect, void *ret_message, struct error *error)
{
    struct reader reader = {.arena = arena, .dialect = dialect, .error = error};
    void *message = message_new(arena, type);
    int status = message_read(&reader, tree, "", message);

    if (status == 0)
        memcpy(ret_message, &message, sizeof(message));
    return status;
}
