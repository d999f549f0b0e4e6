#include "workers/io/input_stream.h"

#include <sys/param.h>

#include "base/text.h"
#include "workers/io/pipe.h"

#define RETRY_MS 100

struct input_stream {
    struct input_stream_settings settings;
    int fd;
    struct evbuffer *pending;
    struct event *writable;
    struct event *retry_timer;
    struct channel_call *pull;
    uint64_t offset;
    struct evbuffer *gathered; /* If this is set, the bytes go here and not to a descriptor. */
    struct event *on_whole;
};

static void input_stream_advance(struct input_stream *input);

static void input_stream_close(struct input_stream *input)
{
    channel_abandon(&input->pull);
    loop_forget(&input->writable);
    loop_forget(&input->retry_timer);
    fd_release(&input->fd);
}

static void on_pulled(void *context, void *response, const struct error *error)
{
    struct input_stream *input = context;
    const PbPullResponse *pulled = response;

    if (error != NULL && error->retryable) {
        timer_start(input->retry_timer, RETRY_MS);
        return;
    }
    if (error != NULL) {
        input->settings.on_refused(input->settings.context, error);
        return;
    }
    uint64_t end = input->settings.end != 0 ? input->settings.end : UINT64_MAX;
    size_t size = MIN(pulled->data.len, end - input->offset);

    if (size > 0)
        evbuffer_add(input->gathered != NULL ? input->gathered : input->pending, pulled->data.data,
                     size);
    input->offset += size;
    input->settings.has_more = !pulled->closed && input->offset < end;
    input_stream_advance(input);
}

static void input_stream_pull(struct input_stream *input)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbPullRequest *request = pb_pull_request_new(arena);

    request->hold = input->settings.hold;
    request->stream = stream_name(input->settings.stream);
    request->digest = text_or_empty(input->settings.digest);
    request->offset = input->offset;
    request->max_bytes = input->settings.end != 0
                             ? (uint32_t)MIN(input->settings.end - input->offset, CHUNK_BYTES_MAX)
                             : 0;
    channel_call(input->settings.channel, CALL_PULL, request, on_pulled, input, &input->pull);
}

static void on_ready(int fd, short what, void *context)
{
    input_stream_advance(context);
}

static void input_stream_advance(struct input_stream *input)
{
    if (evbuffer_get_length(input->pending) > 0 && evbuffer_write(input->pending, input->fd) < 0 &&
        errno != EAGAIN) {
        input_stream_close(input); /* The job has closed its input, which is not an error. */
        return;
    }
    if (evbuffer_get_length(input->pending) > 0) {
        if (input->writable == NULL)
            input->writable =
                loop_watch(input->settings.loop, input->fd, EV_WRITE, on_ready, input);
        return;
    }

    loop_forget(&input->writable);
    if (input->settings.has_more)
        input_stream_pull(input);
    else if (input->on_whole != NULL)
        event_active(input->on_whole, EV_TIMEOUT, 0);
    else
        input_stream_close(input);
}

static struct input_stream *input_stream_make(const struct input_stream_settings *settings, int fd)
{
    struct input_stream *input = memory_new(sizeof(*input));

    input->settings = *settings;
    input->fd = fd;
    input->offset = settings->start;
    input->retry_timer = timer_new(settings->loop, on_ready, input);
    input->pending = memory_require(evbuffer_new());
    return input;
}

struct input_stream *input_stream_new_gathering(const struct input_stream_settings *settings,
                                                struct evbuffer *buffer, struct event *on_whole)
{
    struct input_stream *input = input_stream_make(settings, -1);

    input->gathered = buffer;
    input->on_whole = on_whole;
    input_stream_advance(input);
    return input;
}

int input_stream_new(const struct input_stream_settings *settings, struct input_stream **ret_input,
                     int *ret_job_fd)
{
    int fd = -1;
    int status = pipe_open(PIPE_TO_JOB, &fd, ret_job_fd);
    if (status < 0)
        return status;

    struct input_stream *input = input_stream_make(settings, fd);
    if (settings->first.len > 0)
        evbuffer_add(input->pending, settings->first.data, settings->first.len);
    input_stream_advance(input);
    *ret_input = input;
    return 0;
}

bool input_stream_is_whole(const struct input_stream *input)
{
    return !input->settings.has_more;
}

void input_stream_free(struct input_stream *input)
{
    if (input == NULL)
        return;
    input_stream_close(input);
    evbuffer_free(input->pending);
    free(input);
}
