#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

#define LINE_BYTES_MAX 2048

void log_line(const char *format, ...)
{
    char raw[LINE_BYTES_MAX];
    char line[LINE_BYTES_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);

    text_copy_printable(line, sizeof(line), raw);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}
