/* units.h: Parses and formats numbers, durations and sizes as people type them. Fractions round
 * up. */
#pragma once
#include <stdint.h>

#define UNITS_TEXT_SIZE 32

/* These accept only digits, with an optional fraction for a number. All the parsers here return
 * -EINVAL or -ERANGE on failure. */
int units_parse_number(const char *text, double *ret_number);
int units_parse_count(const char *text, uint32_t *ret_count);

/* Parses a number of cores, such as "0.5", or of thousandths of a core, such as "500m". */
int units_parse_cpus(const char *text, double *ret_cpus);

/* Parses a duration such as "250ms", "1.5m", "2 h" or "1h30m". A bare number means seconds. */
int units_parse_duration(const char *text, uint64_t *ret_ms);

/* Parses a size such as "512M", "512MB" or "2 GiB". All units are powers of 1024. The unit may be
 * left out only for zero, because a bare "256" could mean MiB or bytes. */
int units_parse_size(const char *text, uint64_t *ret_bytes);

/* These format a value in the largest unit that is exact, such as "1500ms", "2s" or "16MiB". Both
 * return `text`. */
char *units_format_duration(uint64_t ms, char text[UNITS_TEXT_SIZE]);
char *units_format_size(uint64_t bytes, char text[UNITS_TEXT_SIZE]);
