/* clock.h: Reads the steady (monotonic) clock, which measures durations, and the calendar clock,
 * which dates records. */
#pragma once
#include <stdint.h>

#define SECOND_MS 1000
#define CLOCK_TEXT_SIZE 32

int64_t clock_steady_us(void);
int64_t clock_steady_ms(void);

/* Returns the milliseconds since 1970. */
int64_t clock_calendar_ms(void);

/* Writes RFC 3339 in UTC, such as 2026-01-31T09:30:00.250Z, and returns `text`. */
char *clock_format(int64_t calendar_ms, char text[CLOCK_TEXT_SIZE]);

/* Reads RFC 3339, such as 2026-01-31T09:30:00+01:00, or a date alone as its start in UTC. */
int clock_parse(const char *text, int64_t *ret_calendar_ms);
