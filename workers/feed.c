#include "workers/feed.h"

#include <sys/param.h>

#include "workers/pipe.h"

#define RETRY_MS 100

struct feed {
    struct worker *worker;
    struct feed_settings settings;
    int fd;
    struct evbuffer *pending;
    struct event *writable;
    struct event *retry_timer;
    struct channel_call *pull;
    uint64_t offset;
    struct evbuffer *gathered; /* In place of the descriptor. */
    struct event *on_whole;
};

static void feed_advance(struct feed *feed);

static void feed_close(struct feed *feed)
{
    channel_abandon(&feed->pull);
    loop_forget(&feed->writable);
    loop_forget(&feed->retry_timer);
    fd_release(&feed->fd);
}

static void on_pulled(void *context, void *response, const struct error *error)
{
    struct feed *feed = context;
    const PbPullResponse *pulled = response;

    if (error != NULL && error->retryable) {
        timer_start(feed->retry_timer, RETRY_MS);
        return;
    }
    if (error != NULL) {
        feed->settings.on_refused(feed->settings.context, error);
        return;
    }
    uint64_t end = feed->settings.end != 0 ? feed->settings.end : UINT64_MAX;
    size_t size = MIN(pulled->data.len, end - feed->offset);

    if (size > 0)
        evbuffer_add(feed->gathered != NULL ? feed->gathered : feed->pending, pulled->data.data,
                     size);
    feed->offset += size;
    feed->settings.has_more = !pulled->closed && feed->offset < end;
    feed_advance(feed);
}

static void feed_pull(struct feed *feed)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbPullRequest *request = pb_pull_request_new(arena);

    request->hold = feed->settings.hold;
    request->stream = stream_name(feed->settings.stream);
    request->offset = feed->offset;
    request->max_bytes = feed->settings.end != 0
                             ? (uint32_t)MIN(feed->settings.end - feed->offset, CHUNK_BYTES_MAX)
                             : 0;
    channel_call(feed->worker->channel, CALL_PULL, request, on_pulled, feed, &feed->pull);
}

static void on_ready(int fd, short what, void *context)
{
    feed_advance(context);
}

static void feed_advance(struct feed *feed)
{
    if (evbuffer_get_length(feed->pending) > 0 && evbuffer_write(feed->pending, feed->fd) < 0 &&
        errno != EAGAIN) {
        feed_close(feed); /* The job has closed its end, which is its right. */
        return;
    }
    if (evbuffer_get_length(feed->pending) > 0) {
        if (feed->writable == NULL)
            feed->writable = loop_watch(feed->worker->loop, feed->fd, EV_WRITE, on_ready, feed);
        return;
    }

    loop_forget(&feed->writable);
    if (feed->settings.has_more)
        feed_pull(feed);
    else if (feed->on_whole != NULL)
        event_active(feed->on_whole, EV_TIMEOUT, 0);
    else
        feed_close(feed);
}

static struct feed *feed_make(struct worker *worker, const struct feed_settings *settings, int fd)
{
    struct feed *feed = memory_new(sizeof(*feed));

    feed->worker = worker;
    feed->settings = *settings;
    feed->fd = fd;
    feed->offset = settings->start;
    feed->retry_timer = timer_new(worker->loop, on_ready, feed);
    feed->pending = memory_require(evbuffer_new());
    return feed;
}

struct feed *feed_new_gathering(struct worker *worker, const struct feed_settings *settings,
                                struct evbuffer *buffer, struct event *on_whole)
{
    struct feed *feed = feed_make(worker, settings, -1);

    feed->gathered = buffer;
    feed->on_whole = on_whole;
    feed_advance(feed);
    return feed;
}

int feed_new(struct worker *worker, const struct feed_settings *settings, struct feed **ret_feed,
             int *ret_job_fd)
{
    int fd = -1;
    int status = pipe_open(PIPE_TO_JOB, &fd, ret_job_fd);
    if (status < 0)
        return status;

    struct feed *feed = feed_make(worker, settings, fd);
    if (settings->first.len > 0)
        evbuffer_add(feed->pending, settings->first.data, settings->first.len);
    feed_advance(feed);
    *ret_feed = feed;
    return 0;
}

void feed_free(struct feed *feed)
{
    if (feed == NULL)
        return;
    feed_close(feed);
    evbuffer_free(feed->pending);
    free(feed);
}
