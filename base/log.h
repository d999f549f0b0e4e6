/* log.h: one line on standard error, after the program's name.
 * Control characters are replaced, so a caller's text cannot forge a line or drive a terminal. */
#pragma once

void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
