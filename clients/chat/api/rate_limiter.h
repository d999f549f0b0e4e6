/* rate_limiter.h: Says when a request may be sent, by a vendor's limits for the whole app and for
 * each channel. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Vendors have separate limits for each of these classes of request. */
enum rate_class {
    RATE_CLASS_OTHER,
    RATE_CLASS_POST,
    RATE_CLASS_EDIT,
    RATE_CLASS_COUNT
};

#define RATE_LIMIT_COUNT_MAX 50

/* A rate limit allows at most `count` requests in any `window_ms`. A zeroed one means no limit. */
struct rate_limit {
    size_t count;
    int64_t window_ms;
};

struct rate_limits {
    struct rate_limit app[RATE_CLASS_COUNT];
    struct rate_limit channel[RATE_CLASS_COUNT];
};

struct rate_limiter;

/* The limits must outlive the limiter. */
struct rate_limiter *rate_limiter_new(const struct rate_limits *limits);
void rate_limiter_free(struct rate_limiter *limiter);

/* Counts a request and returns 0 if it may be sent now. Otherwise it returns the milliseconds to
 * wait. */
int64_t rate_limiter_take(struct rate_limiter *limiter, enum rate_class rate_class,
                          const char *channel);

/* Reports whether less than half of each limit is used, which leaves room for more important
 * requests. */
bool rate_limiter_has_room(struct rate_limiter *limiter, enum rate_class rate_class,
                           const char *channel);

/* Holds back the class in one channel, or in the whole app if `channel` is NULL. */
void rate_limiter_pause(struct rate_limiter *limiter, enum rate_class rate_class,
                        const char *channel, int64_t pause_ms);
