#include "base/clock.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>

static int64_t clock_read_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_steady_us(void)
{
    return clock_read_us(CLOCK_MONOTONIC);
}

int64_t clock_steady_ms(void)
{
    return clock_steady_us() / 1000;
}

int64_t clock_calendar_ms(void)
{
    return clock_read_us(CLOCK_REALTIME) / 1000;
}

char *clock_format(int64_t calendar_ms, char text[CLOCK_TEXT_SIZE])
{
    time_t seconds = calendar_ms / SECOND_MS;
    struct tm parts;

    gmtime_r(&seconds, &parts);
    size_t length = strftime(text, CLOCK_TEXT_SIZE, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(text + length, CLOCK_TEXT_SIZE - length, ".%03dZ", (int)(calendar_ms % SECOND_MS));
    return text;
}

/* Reads a fraction of a second such as ".250", if there is one, and advances `text` past it. */
static int64_t fraction_take_ms(const char **text)
{
    int64_t ms = 0;

    if (**text != '.')
        return 0;
    for (int64_t worth = 100; *++*text >= '0' && **text <= '9'; worth /= 10)
        ms += (**text - '0') * worth;
    return ms;
}

int clock_parse(const char *text, int64_t *ret_calendar_ms)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    int64_t fraction_ms = 0;

    if (rest != NULL && (*rest == 'T' || *rest == ' ')) {
        rest = strptime(rest + 1, "%H:%M:%S", &parts);
        if (rest == NULL)
            return -EINVAL;
        fraction_ms = fraction_take_ms(&rest);
        rest = strptime(rest, "%z", &parts);
    }
    if (rest == NULL || *rest != '\0')
        return -EINVAL;

    long offset_seconds = parts.tm_gmtoff;
    *ret_calendar_ms = (timegm(&parts) - offset_seconds) * SECOND_MS + fraction_ms;
    return 0;
}
