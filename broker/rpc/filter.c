#include "broker/rpc/filter.h"

#include "base/clock.h"
#include "base/text.h"

const char *filter_text(const char *text)
{
    return text_is_empty(text) ? NULL : text;
}

static int time_read(const char *field, const char *text, int64_t *time_ms, struct error *error)
{
    if (text_is_empty(text) || clock_parse(text, time_ms) == 0)
        return 0;
    return error_set(error, ERROR_INVALID_VALUE, field, "is not a time",
                     "Write it like 2026-01-31 or 2026-01-31T09:30:00Z, with its time zone");
}

int filter_period(const char *since, const char *until, int64_t *ret_since_ms,
                  int64_t *ret_until_ms, struct error *error)
{
    *ret_since_ms = 0;
    *ret_until_ms = INT64_MAX;
    if (time_read("since", since, ret_since_ms, error) < 0)
        return -EINVAL;
    return time_read("until", until, ret_until_ms, error);
}
