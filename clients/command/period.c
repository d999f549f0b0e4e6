#include "clients/command/period.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

char *period_resolve(char *text, struct arena *arena)
{
    int64_t now_ms = clock_calendar_ms();
    uint64_t ago_ms = 0;
    double bare = 0;

    if (text == NULL || units_parse_number(text, &bare) == 0 ||
        units_parse_duration(text, &ago_ms) < 0)
        return text_or_empty(text);
    return clock_format(now_ms - (int64_t)MIN(ago_ms, (uint64_t)now_ms),
                        arena_take(arena, CLOCK_TEXT_SIZE));
}
