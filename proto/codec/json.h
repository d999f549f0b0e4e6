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
    /* YAML's scalars arrive as strings, apart from true, false and null. Where text is wanted, a
     * boolean is taken as its word; and a key with no value is an error, not an absent field. */
    JSON_DIALECT_YAML,
};

/* The caller owns the tree. */
int json_parse(const char *text, size_t size, json_t **ret_tree, struct error *error);

/* The same, but a string value may hold bytes that are not UTF-8, and lone surrogates, which each
 * become three bytes. This is for input that carries a model's output. text_is_valid tells such a
 * value from text, and json_to_message refuses it. */
int json_parse_bytes(const char *text, size_t size, json_t **ret_tree, struct error *error);

/* The message lives in the arena and shares nothing with the tree. */
int json_to_message(struct arena *arena, const MessageType *type, json_t *tree,
                    enum json_dialect dialect, void *ret_message, struct error *error);

/* Both of the above. */
int json_decode(struct arena *arena, const MessageType *type, const char *text, size_t size,
                void *ret_message, struct error *error);

/* The caller owns the tree. NULL for NULL. */
json_t *json_from_message(const void *message);

/* One line, with no newline. The caller frees it. */
char *json_encode(const void *message);
char *json_encode_tree(const json_t *tree);

/* The path of a key inside `parent`, which is "" at the top. */
char *json_path_join(struct arena *arena, const char *parent, const char *key);
