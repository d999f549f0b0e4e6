#include "proto/codec/base64.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(struct arena *arena, Bytes bytes)
{
    char *text = arena_take_raw(arena, (bytes.len + 2) / 3 * 4 + 1);
    size_t length = 0;
    unsigned bits = 0;
    unsigned bit_count = 0;

    for (size_t i = 0; i < bytes.len; i++) {
        bits = bits << 8 | bytes.data[i];
        for (bit_count += 8; bit_count >= 6; bit_count -= 6)
            text[length++] = alphabet[(bits >> (bit_count - 6)) & 63];
    }
    if (bit_count > 0)
        text[length++] = alphabet[(bits << (6 - bit_count)) & 63];
    while (length % 4 != 0)
        text[length++] = '=';
    text[length] = '\0';
    return text;
}

static int digit_value(char digit)
{
    if (digit == '-')
        return 62;
    if (digit == '_')
        return 63;

    const char *found = strchr(alphabet, digit);
    return found != NULL ? (int)(found - alphabet) : -1;
}

int base64_decode(struct arena *arena, const char *text, Bytes *ret_bytes)
{
    size_t length = strcspn(text, "=");
    size_t padding = 0;

    for (const char *at = text + length; *at != '\0'; at++)
        if (*at == '=' ? ++padding > 2 : !isspace((unsigned char)*at))
            return -EINVAL;

    Bytes bytes = {.data = arena_take_raw(arena, length)};
    unsigned bits = 0;
    unsigned bit_count = 0;

    for (size_t i = 0; i < length; i++) {
        int value = digit_value(text[i]);
        /* Many encoders break their output into lines. */
        if (value < 0 && isspace((unsigned char)text[i]))
            continue;
        if (value < 0)
            return -EINVAL;
        bits = bits << 6 | (unsigned)value;
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            bytes.data[bytes.len++] = (uint8_t)(bits >> bit_count);
        }
    }
    /* One digit alone cannot make a byte. */
    if (bit_count == 6)
        return -EINVAL;
    *ret_bytes = bytes;
    return 0;
}
