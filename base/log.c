#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"

#define LINE_BYTES_MAX 2048

/* The format is global, because a process has only one standard error. */
static bool is_json;

void log_use_json(void)
{
    is_json = true;
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
}

bool log_is_json(void)
{
    return is_json;
}

static void field_write(const char *separator, const char *name, const char *value)
{
    char text[LINE_BYTES_MAX];

    text_copy_printable(text, sizeof(text), value);
    fprintf(stderr, "%s\"%s\": \"", separator, name);
    for (const char *at = text; *at != '\0'; at++) {
        if (*at == '"' || *at == '\\')
            fputc('\\', stderr);
        fputc(*at, stderr);
    }
    fputc('"', stderr);
}

void log_record(const char *level, const char *event, const char *const *fields)
{
    char time[CLOCK_TEXT_SIZE];

    if (!is_json)
        return;
    flockfile(stderr);
    field_write("{", "time", clock_format(clock_calendar_ms(), time));
    field_write(", ", "level", level);
    field_write(", ", "program", program_invocation_short_name);
    field_write(", ", "event", event);
    for (; *fields != NULL; fields += 2)
        field_write(", ", fields[0], fields[1]);
    fputs("}\n", stderr);
    funlockfile(stderr);
}

void log_line(const char *format, ...)
{
    char raw[LINE_BYTES_MAX];
    char line[LINE_BYTES_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);

    if (is_json) {
        log_event("message", "message", raw);
        return;
    }
    text_copy_printable(line, sizeof(line), raw);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}
