/* text.h: Checks, compares and cuts UTF-8 text. "Text" means valid UTF-8 with no NUL. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "base/arena.h"

static inline bool text_is_empty(const char *text)
{
    return text == NULL || text[0] == '\0';
}

/* For the string fields of messages, which are never NULL. */
static inline char *text_or_empty(const char *text)
{
    return text != NULL ? (char *)text : "";
}

bool text_equal(const char *left, const char *right);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

bool text_is_valid(const void *bytes, size_t size);

/* The length without a last character that was cut in two. */
size_t text_whole_length(const void *bytes, size_t size);

/* The bytes as text, with U+FFFD for each byte that is not. */
char *text_from_bytes(struct arena *arena, const void *bytes, size_t size);

/* Copies as many whole characters as fit, with "?" for bytes that are not text. */
void text_copy(char *destination, size_t size, const char *text);

/* The same, with "?" for control characters too: safe for one line of a log or a terminal. */
void text_copy_printable(char *destination, size_t size, const char *text);

/* One printable line of at most `length_max` bytes, ending in "..." if it was cut. */
char *text_shorten(struct arena *arena, const char *text, size_t length_max);

/* Whether it is not empty, and has no white space at either end. */
bool text_is_trimmed(const char *text);

/* Whether it could be the word mistyped: they differ in case, and by at most one character that was
 * added, dropped, changed or swapped with the next. */
bool text_resembles(const char *text, const char *word);

/* Finds the nearest of the words that are offered to it. Start it with only `wanted` set. */
struct nearest {
    const char *wanted;
    const char *best;
    size_t distance;
};
void nearest_offer(struct nearest *nearest, const char *word);

/* The length of the byte-order mark that the bytes start with: 3 or 0. */
size_t text_mark_length(const void *bytes, size_t size);
