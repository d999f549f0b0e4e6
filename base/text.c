#include "base/text.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define REPLACEMENT "\xef\xbf\xbd"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define ELLIPSIS "..."
#define WORD_MAX 64

bool text_equal(const char *left, const char *right)
{
    return strcmp(left, right) == 0;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);

    return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}

/* Returns the length of the UTF-8 character at `bytes`, or 0 if it is invalid or NUL. */
static size_t character_length(const uint8_t *bytes, size_t size)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};

    if (bytes[0] < 0x80)
        return bytes[0] != 0;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;

    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (length > size)
        return 0;

    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

static size_t valid_prefix_length(const uint8_t *bytes, size_t size)
{
    size_t at = 0;

    while (at < size) {
        size_t length = character_length(bytes + at, size - at);
        if (length == 0)
            break;
        at += length;
    }
    return at;
}

bool text_is_valid(const void *bytes, size_t size)
{
    return valid_prefix_length(bytes, size) == size;
}

size_t text_whole_length(const void *bytes, size_t size)
{
    const uint8_t *data = bytes;

    for (size_t back = 1; back <= MIN(size, 3); back++)
        if (data[size - back] >= 0xc0)
            return character_length(data + size - back, back) == 0 ? size - back : size;
    return size;
}

char *text_from_bytes(struct arena *arena, const void *bytes, size_t size)
{
    if (text_is_valid(bytes, size))
        return arena_copy(arena, bytes, size);

    const uint8_t *from = bytes;
    const uint8_t *end = from + size;
    char *text = arena_take_raw(arena, size * strlen(REPLACEMENT) + 1);
    char *to = text;

    while (from < end) {
        size_t valid = valid_prefix_length(from, (size_t)(end - from));
        to = valid > 0 ? mempcpy(to, from, valid) : stpcpy(to, REPLACEMENT);
        from += MAX(valid, 1);
    }
    *to = '\0';
    return text;
}

static bool character_is_control(const uint8_t *bytes)
{
    return bytes[0] < 0x20 || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
}

static void characters_copy(char *destination, size_t size, const char *text, bool printable)
{
    const uint8_t *from = (const uint8_t *)text;
    size_t left = strnlen(text, size + 4);
    size_t used = 0;

    while (left > 0) {
        size_t length = character_length(from, left);
        bool replace = length == 0 || (printable && character_is_control(from));
        size_t needed = replace ? 1 : length;

        if (used + needed >= size)
            break;
        memcpy(destination + used, replace ? (const void *)"?" : from, needed);
        used += needed;
        from += MAX(length, 1);
        left -= MAX(length, 1);
    }
    destination[used] = '\0';
}

void text_copy(char *destination, size_t size, const char *text)
{
    characters_copy(destination, size, text, false);
}

void text_copy_printable(char *destination, size_t size, const char *text)
{
    characters_copy(destination, size, text, true);
}

char *text_shorten(struct arena *arena, const char *text, size_t length_max)
{
    size_t length = strnlen(text, length_max + 1);
    bool is_cut = length > length_max;
    char *line = arena_take(arena, MIN(length, length_max) + 1);
    char *flat = arena_copy(arena, text, length);

    for (char *next = flat; (next = strpbrk(next, "\n\r\t")) != NULL;)
        *next = ' ';
    text_copy_printable(line, (is_cut ? length_max - strlen(ELLIPSIS) : length) + 1, flat);
    if (is_cut)
        memcpy(line + strlen(line), ELLIPSIS, sizeof(ELLIPSIS));
    return line;
}

/* Returns the edit distance between two words, for "did you mean" hints. It reads at most 64 bytes
 * of each. */
static size_t text_distance(const char *left, const char *right)
{
    size_t left_length = strnlen(left, WORD_MAX);
    size_t right_length = strnlen(right, WORD_MAX);
    size_t row[WORD_MAX + 1] = {0};

    for (size_t j = 0; j <= right_length; j++)
        row[j] = j;
    for (size_t i = 1; i <= left_length; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= right_length; j++) {
            size_t substituted = diagonal + (left[i - 1] != right[j - 1]);
            size_t shifted = MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MIN(substituted, shifted);
        }
    }
    return row[right_length];
}

bool text_is_trimmed(const char *text)
{
    return !text_is_empty(text) && !isspace((unsigned char)text[0]) &&
           !isspace((unsigned char)text[strlen(text) - 1]);
}

bool text_resembles(const char *text, const char *word)
{
    for (; *text != '\0' && strncasecmp(text, word, 1) == 0; text++)
        word++;
    if (*text == '\0' || *word == '\0')
        return strlen(text) + strlen(word) <= 1;

    bool is_swap = strncasecmp(text, word + 1, 1) == 0 && strncasecmp(text + 1, word, 1) == 0 &&
                   strcasecmp(text + 2, word + 2) == 0;
    return is_swap || strcasecmp(text + 1, word + 1) == 0 || strcasecmp(text + 1, word) == 0 ||
           strcasecmp(text, word + 1) == 0;
}

void nearest_offer(struct nearest *nearest, const char *word)
{
    /* A prefix counts as a near match. Someone who types "memory" means "memory_mib", although the
     * edit distance is large. */
    bool shortened = strlen(nearest->wanted) >= 3 && text_starts_with(word, nearest->wanted);
    size_t distance = shortened ? 1 : text_distance(nearest->wanted, word);

    if (nearest->best == NULL || distance < nearest->distance) {
        nearest->best = word;
        nearest->distance = distance;
    }
}

size_t text_mark_length(const void *bytes, size_t size)
{
    size_t length = strlen(BYTE_ORDER_MARK);

    return size >= length && memcmp(bytes, BYTE_ORDER_MARK, length) == 0 ? length : 0;
}
