/* text.h: Checks, compares and cuts UTF-8 text. "Text" means valid UTF-8 with no NUL. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "base/arena.h"

static inline bool text_is_empty(const char *text)
{
    return text == NULL || text[0] == '\0';
}

/* Turns NULL into "", for the string fields of messages, which must never be NULL. */
static inline char *text_or_empty(const char *text)
{
    return text != NULL ? (char *)text : "";
}

bool text_equal(const char *left, const char *right);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

bool text_is_valid(const void *bytes, size_t size);

/* Returns the length of the bytes without any incomplete UTF-8 character at their end. */
size_t text_whole_length(const void *bytes, size_t size);

/* Converts bytes to text, replacing each invalid byte with U+FFFD. */
char *text_from_bytes(struct arena *arena, const void *bytes, size_t size);

/* Copies as many whole characters as fit, replacing each invalid byte with "?". */
void text_copy(char *destination, size_t size, const char *text);

/* Copies like text_copy, and also replaces control characters. The result is safe to print on one
 * line of a log or a terminal. */
void text_copy_printable(char *destination, size_t size, const char *text);

/* Returns the text as one printable line of at most `length_max` bytes, ending in "..." if it was
 * cut. */
char *text_shorten(struct arena *arena, const char *text, size_t length_max);

/* Reports whether the text is not empty and has no white space at either end. */
bool text_is_trimmed(const char *text);

/* Reports whether the text could be a mistyping of the word. Ignoring case, they may differ by one
 * character that was added, dropped, changed or swapped with the next. */
bool text_resembles(const char *text, const char *word);

/* This finds the candidate word that is most similar to `wanted`. To initialize it, set only
 * `wanted`, and then pass each candidate to nearest_offer. */
struct nearest {
    const char *wanted;
    const char *best;
    size_t distance;
};
void nearest_offer(struct nearest *nearest, const char *word);

/* Returns 3 if the bytes start with a UTF-8 byte-order mark, and 0 otherwise. */
size_t text_mark_length(const void *bytes, size_t size);
