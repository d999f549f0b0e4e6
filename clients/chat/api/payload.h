/* payload.h: Reads and writes the JSON, forms and text that vendors exchange. */
#pragma once
#include "proto/codec/json.h"
#include "proto/web/http.h"

/* This invisible character breaks up a sequence that the chat would otherwise read as markup. */
#define ZERO_WIDTH_SPACE "\xe2\x80\x8b"

/* Parses JSON into a tree that the caller owns. Returns NULL if the bytes are not JSON. */
json_t *json_from_bytes(Bytes bytes);

/* json_text_at returns the string at a path such as "event.user", or "" if there is none. The
 * string belongs to the tree. json_copy_at copies it into the arena. */
json_t *json_at(const json_t *tree, const char *path);
const char *json_text_at(const json_t *tree, const char *path);
char *json_copy_at(const json_t *tree, const char *path, struct arena *arena);

/* Reports whether the tree has that string at the path. */
bool json_has(const json_t *tree, const char *path, const char *text);

/* Returns the whole number at a path, brought within 0 and `maximum`. */
int64_t json_count_at(const json_t *tree, const char *path, int64_t maximum);

/* Encodes a tree as text, and frees the tree. */
char *json_to_text(json_t *tree, struct arena *arena);

/* Makes a request that posts the tree, and frees the tree. With no tree, it is a GET. */
struct http_request json_request(const char *url, json_t *tree, struct arena *arena);

/* Makes a request that posts a form with one file. `fields` alternates between a name and its
 * value, and ends with NULL. */
struct http_request form_request(const char *url, const char *const *fields, const char *file_field,
                                 const char *file_name, Bytes content, struct arena *arena);

/* Replaces substrings in a single pass. `pairs` alternates between a string to find and its
 * replacement, and ends with NULL. */
char *text_replace(const char *text, const char *const *pairs, struct arena *arena);

/* Percent-encodes text for a URL's path or query, or for a form. */
char *url_escape(const char *text, struct arena *arena);

/* Reports whether a URL from a request lies under a configured base URL. */
bool url_is_under(const char *url, const char *base);
