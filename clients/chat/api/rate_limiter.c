#include "clients/chat/api/rate_limiter.h"

#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/index.h"
#include "base/memory.h"

/* Windows are longer by this margin, because requests take varying times to reach the vendor, which
 * counts them by its own clock. */
#define WINDOW_MARGIN_MS 100

/* A channel is forgotten when it has been unused for longer than any window or pause. */
#define CHANNEL_KEPT_MS 1000000

/* A window has the times of the latest requests of one class. */
struct window {
    int64_t sent_ms[RATE_LIMIT_COUNT_MAX];
    size_t sent_count;
    int64_t paused_until_ms;
};

struct channel_windows {
    TAILQ_ENTRY(channel_windows) link;
    struct window windows[RATE_CLASS_COUNT];
    int64_t used_ms;
    char name[];
};

struct rate_limiter {
    const struct rate_limits *limits;
    struct window windows[RATE_CLASS_COUNT];
    struct index by_name;
    TAILQ_HEAD(, channel_windows) channels; /* The least recently used is first. */
};

struct rate_limiter *rate_limiter_new(const struct rate_limits *limits)
{
    struct rate_limiter *limiter = memory_new(sizeof(*limiter));

    limiter->limits = limits;
    TAILQ_INIT(&limiter->channels);
    return limiter;
}

void rate_limiter_free(struct rate_limiter *limiter)
{
    index_clear(&limiter->by_name, free);
    free(limiter);
}

static void channels_expire(struct rate_limiter *limiter)
{
    struct channel_windows *next;

    for (struct channel_windows *channel = TAILQ_FIRST(&limiter->channels);
         channel != NULL && channel->used_ms < clock_steady_ms() - CHANNEL_KEPT_MS;
         channel = next) {
        next = TAILQ_NEXT(channel, link);
        TAILQ_REMOVE(&limiter->channels, channel, link);
        index_remove(&limiter->by_name, channel->name);
        free(channel);
    }
}

static struct window *channel_window(struct rate_limiter *limiter, enum rate_class rate_class,
                                     const char *name)
{
    channels_expire(limiter);

    struct channel_windows *channel = index_find(&limiter->by_name, name);
    if (channel != NULL) {
        TAILQ_REMOVE(&limiter->channels, channel, link);
    } else {
        channel = memory_new(sizeof(*channel) + strlen(name) + 1);
        memcpy(channel->name, name, strlen(name) + 1);
        index_add(&limiter->by_name, channel->name, channel);
    }
    channel->used_ms = clock_steady_ms();
    TAILQ_INSERT_TAIL(&limiter->channels, channel, link);
    return &channel->windows[rate_class];
}

/* Returns the time at which the window has less than its limit, divided by `divisor`. */
static int64_t window_free_ms(const struct window *window, struct rate_limit limit, size_t divisor)
{
    size_t count = (limit.count + divisor - 1) / divisor;

    if (count == 0 || window->sent_count < count)
        return window->paused_until_ms;
    return MAX(window->paused_until_ms,
               window->sent_ms[(window->sent_count - count) % RATE_LIMIT_COUNT_MAX] +
                   limit.window_ms + WINDOW_MARGIN_MS);
}

static int64_t wait_ms_of(struct rate_limiter *limiter, enum rate_class rate_class,
                          const char *channel, size_t divisor)
{
    int64_t app_ms =
        window_free_ms(&limiter->windows[rate_class], limiter->limits->app[rate_class], divisor);
    int64_t channel_ms = window_free_ms(channel_window(limiter, rate_class, channel),
                                        limiter->limits->channel[rate_class], divisor);

    return MAX(app_ms, channel_ms) - clock_steady_ms();
}

static void window_count(struct window *window)
{
    window->sent_ms[window->sent_count++ % RATE_LIMIT_COUNT_MAX] = clock_steady_ms();
}

int64_t rate_limiter_take(struct rate_limiter *limiter, enum rate_class rate_class,
                          const char *channel)
{
    int64_t wait_ms = wait_ms_of(limiter, rate_class, channel, 1);

    if (wait_ms > 0)
        return wait_ms;
    window_count(&limiter->windows[rate_class]);
    window_count(channel_window(limiter, rate_class, channel));
    return 0;
}

bool rate_limiter_has_room(struct rate_limiter *limiter, enum rate_class rate_class,
                           const char *channel)
{
    return wait_ms_of(limiter, rate_class, channel, 2) <= 0;
}

void rate_limiter_pause(struct rate_limiter *limiter, enum rate_class rate_class,
                        const char *channel, int64_t pause_ms)
{
    struct window *window = channel != NULL ? channel_window(limiter, rate_class, channel)
                                            : &limiter->windows[rate_class];
    int64_t until_ms = clock_steady_ms() + pause_ms;

    window->paused_until_ms = MAX(window->paused_until_ms, until_ms);
}
