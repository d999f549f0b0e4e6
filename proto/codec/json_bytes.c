/* This file parses JSON whose string values may hold invalid UTF-8.
 *
 * Jansson refuses such input, so each byte that it would refuse is first replaced by ESCAPE and two
 * hexadecimal digits. The original bytes are restored in the parsed tree. */
#include <ctype.h>
#include <stdio.h>

#include "base/text.h"
#include "proto/codec/json.h"

#define ESCAPE '\x7f'
#define ESCAPED_BYTE_LENGTH 3
#define CODE_UNIT_LENGTH 6 /* This is the length of an escape such as \ud83d. */

static unsigned hex_value(const char *digits, size_t count)
{
    char copy[5] = "";

    memcpy(copy, digits, count);
    return strspn(copy, "0123456789abcdefABCDEF") == count ? (unsigned)strtoul(copy, NULL, 16) : 0;
}

/* Returns the value of the \u escape that starts at `at`, or 0 if none does. */
static unsigned code_unit_at(const char *at, const char *end)
{
    return end - at >= CODE_UNIT_LENGTH && at[0] == '\\' && at[1] == 'u' ? hex_value(at + 2, 4) : 0;
}

/* Returns how many bytes at `at` Jansson accepts unchanged. It is 0 if the first byte needs an
 * escape. */
static size_t plain_length(const char *at, const char *end)
{
    unsigned unit = code_unit_at(at, end);

    if ((unit & 0xfc00) == 0xd800 && (code_unit_at(at + CODE_UNIT_LENGTH, end) & 0xfc00) == 0xdc00)
        return (size_t)2 * CODE_UNIT_LENGTH;
    if ((unit & 0xf800) == 0xd800 || unit == ESCAPE || *at == ESCAPE)
        return 0;
    if (*at == '\\' && end - at >= 2)
        return 2;
    for (size_t length = 1; length <= 4 && length <= (size_t)(end - at); length++)
        if (*at == '\0' || text_is_valid(at, length))
            return length;
    return 0;
}

static char *byte_escape(char *to, unsigned byte)
{
    return to + snprintf(to, ESCAPED_BYTE_LENGTH + 1, "%c%02x", ESCAPE, byte & 0xff);
}

static char *value_escape(char *to, const char *at, const char *end)
{
    while (at < end) {
        size_t length = plain_length(at, end);
        unsigned unit = code_unit_at(at, end);

        if (length > 0) {
            to = mempcpy(to, at, length);
            at += length;
        } else if (unit == 0) {
            to = byte_escape(to, (unsigned char)*at++);
        } else if (unit == ESCAPE) {
            to = byte_escape(to, unit);
            at += CODE_UNIT_LENGTH;
        } else {
            to = byte_escape(to, 0xe0 | unit >> 12);
            to = byte_escape(to, 0x80 | (unit >> 6 & 0x3f));
            to = byte_escape(to, 0x80 | (unit & 0x3f));
            at += CODE_UNIT_LENGTH;
        }
    }
    return to;
}

const char *json_skip_string(const char *at, const char *end)
{
    for (at++; at < end && *at != '"'; at++)
        at += *at == '\\' && end - at >= 2;
    return at < end ? at + 1 : end;
}

static bool colon_follows(const char *at, const char *end)
{
    while (at < end && isspace((unsigned char)*at))
        at++;
    return at < end && *at == ':';
}

static Bytes values_escape(const char *at, size_t size, struct arena *arena)
{
    const char *end = at + size;
    char *escaped = arena_take_raw(arena, size * ESCAPED_BYTE_LENGTH + 1);
    char *to = escaped;

    while (at < end) {
        const char *next = *at == '"' ? json_skip_string(at, end) : at + 1;
        bool is_value = *at == '"' && !colon_follows(next, end);

        to = is_value ? value_escape(to, at, next) : mempcpy(to, at, (size_t)(next - at));
        at = next;
    }
    return bytes_of(escaped, (size_t)(to - escaped));
}

static void string_unescape(json_t *string)
{
    const char *at = json_string_value(string);
    const char *end = at + json_string_length(string);

    if (memchr(at, ESCAPE, json_string_length(string)) == NULL)
        return;

    AUTO_ARENA struct arena *arena = arena_new();
    char *bytes = arena_take_raw(arena, json_string_length(string));
    size_t size = 0;
    while (at < end) {
        bool is_escaped = *at == ESCAPE && end - at >= ESCAPED_BYTE_LENGTH;

        bytes[size++] = (char)(is_escaped ? hex_value(at + 1, 2) : (unsigned char)*at);
        at += is_escaped ? ESCAPED_BYTE_LENGTH : 1;
    }
    json_string_setn_nocheck(string, bytes, size);
}

/* Restores the escaped bytes in every string. The recursion is safe because json_parse limits the
 * depth. */
static void values_unescape(json_t *value)
{
    if (json_is_string(value))
        string_unescape(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        values_unescape(json_array_get(value, i));
    for (void *at = json_object_iter(value); at != NULL; at = json_object_iter_next(value, at))
        values_unescape(json_object_iter_value(at));
}

int json_parse_bytes(const char *text, size_t size, json_t **ret_tree, struct error *error)
{
    int status = json_parse(text, size, ret_tree, error);

    if (status == 0 || !error_is(error, ERROR_REQUEST_MALFORMED))
        return status;

    /* If the second attempt fails too, the first error is reported, because its column refers to
     * the caller's text. */
    AUTO_ARENA struct arena *arena = arena_new();
    Bytes escaped = values_escape(text, size, arena);
    struct error ignored;
    if (json_parse((const char *)escaped.data, escaped.len, ret_tree, &ignored) < 0)
        return status;
    values_unescape(*ret_tree);
    return 0;
}
