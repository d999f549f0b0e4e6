/* log.h: Writes log lines to standard error, each as text after the program's name or as one JSON
 * object. Control characters are replaced, so a caller's text cannot forge a line or drive a
 * terminal. */
#pragma once
#include <stdbool.h>

/* Switches the log to JSON. Call this before any thread starts. */
void log_use_json(void);
bool log_is_json(void);

void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* log_event(event, name, value...) writes a structured event, but only when the log is in JSON.
 * People who read text logs can use 'sandgate jobs' instead. */
#define log_event(event, ...) log_record("info", (event), (const char *const[]){__VA_ARGS__, NULL})
void log_record(const char *level, const char *event, const char *const *fields);
