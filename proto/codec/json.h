/* json.h: Converts between protobuf messages and JSON, by their descriptors.
 *
 * Output uses the fields' own names and writes zero values. Input may also use lowerCamelCase.
 * An error's target is the path of the offending key, such as "limits.wall_ms" or "argv[2]". */
#pragma once
#include <jansson.h>

#include "proto/error.h"

DEFINE_RELEASE(json_t *, json_decref)
#define AUTO_JSON AUTO(json_decref)

enum json_dialect {
    JSON_DIALECT_JSON,
    /* In this dialect, scalars other than true, false and null arrive as strings. A boolean is
     * accepted for a string field as "true" or "false", and yes, no, on and off for a boolean.
     * A key with no value is an error, and does not count as an absent field. */
    JSON_DIALECT_YAML,
};

/* Parses JSON text. The caller owns the tree. */
int json_parse(const char *text, size_t size, json_t **ret_tree, struct error *error);

/* Parses like json_parse, but lets string values hold invalid UTF-8 and lone surrogates, which
 * become three bytes each. Use it for input that carries a model's output. text_is_valid detects
 * such a value, and json_to_message refuses it. */
int json_parse_bytes(const char *text, size_t size, json_t **ret_tree, struct error *error);

/* Skips the string whose opening quote is at `at`, and returns the position after its closing
 * quote. */
const char *json_skip_string(const char *at, const char *end);

/* Converts a JSON tree to a message, which is allocated in the arena and shares no memory with the
 * tree. */
int json_to_message(struct arena *arena, const MessageType *type, json_t *tree,
                    enum json_dialect dialect, void *ret_message, struct error *error);

/* Parses JSON text and converts it to a message in one step. */
int json_decode(struct arena *arena, const MessageType *type, const char *text, size_t size,
                void *ret_message, struct error *error);

/* Converts a message to a JSON tree that the caller owns. Returns NULL if the message is NULL. */
json_t *json_from_message(const void *message);

/* These return one line of JSON with no newline. The caller frees it. */
char *json_encode(const void *message);
char *json_encode_tree(const json_t *tree);

/* Returns the path of a key inside `parent`, which is "" at the top level. */
char *json_path_join(struct arena *arena, const char *parent, const char *key);
