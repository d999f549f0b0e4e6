#include "base/clock.h"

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
