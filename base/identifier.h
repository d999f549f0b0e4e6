/* identifier.h: Makes unguessable names from lower-case letters and digits. */
#pragma once
#include <stddef.h>

#define IDENTIFIER_SIZE 32
/* This many leading characters of an identifier hold its kind and its time. */
#define IDENTIFIER_TIME_END 11

/* Fills `text` with size - 1 random characters of five bits each, and a NUL. */
void identifier_random(char *text, size_t size);

/* Makes an identifier such as "j_1k9…" from a letter, an underscore, the time and 80 random bits.
 * The time comes first so that identifiers sort by age, which keeps inserts at the end of a
 * database index. */
void identifier_new(char kind, char text[IDENTIFIER_SIZE]);
