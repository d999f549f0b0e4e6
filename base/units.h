/* units.h: Parses and formats numbers, durations and sizes as people type them. Fractions round
 * up. */
#pragma once
#include <stdint.h>

#define UNITS_TEXT_SIZE 32

/* Digits with an optional fraction, and nothing else. All return -EINVAL or -ERANGE on failure. */
int units_parse_number(const char *text, double *ret_number);
int units_parse_count(const char *text, uint32_t *ret_count);

/* "250ms", "90s", "1.5m", "2 h", "7d". A bare number means seconds. */
int units_parse_duration(const char *text, uint64_t *ret_ms);

/* "512M", "512MB", "2 GiB": all binary. The unit may be left out only for zero, because a bare
 * "256" is as likely to mean MiB as bytes. */
int units_parse_size(const char *text, uint64_t *ret_bytes);

/* The largest unit that is exact: "1500ms", "2s", "16MiB". Both return `text`. */
char *units_format_duration(uint64_t ms, char text[UNITS_TEXT_SIZE]);
char *units_format_size(uint64_t bytes, char text[UNITS_TEXT_SIZE]);
