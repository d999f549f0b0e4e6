/* input_stream.h: Gives a job one of its input streams: first what came with the job, and then what
 * the broker has for it. It asks for more only when the job has taken the rest, so it holds at most
 * one chunk. */
#pragma once
#include "proto/link/channel.h"
#include "proto/message.h"
#include "proto/model/stream.h"

struct evbuffer;
struct event;
struct input_stream;

struct input_stream_settings {
    struct event_base *loop;
    struct channel *channel;
    PbHold *hold; /* Must outlive the input stream. */
    enum stream stream;
    const char *digest; /* If this is set, that blob is read in place of the stream. */
    Bytes first;
    bool has_more;
    /* The range of the broker's stream to read. An `end` of 0 means to the end of the stream. */
    uint64_t start;
    uint64_t end;
    /* Called if the broker refuses to give more. The pipe stays open, so the job does not mistake
     * that for the end of its input. */
    void (*on_refused)(void *context, const struct error *error);
    void *context;
};

/* Gives the descriptor that the job reads. */
int input_stream_new(const struct input_stream_settings *settings, struct input_stream **ret_input,
                     int *ret_job_fd);

/* Collects the whole stream in a buffer, and then activates the event. */
struct input_stream *input_stream_new_gathering(const struct input_stream_settings *settings,
                                                struct evbuffer *buffer, struct event *on_whole);

/* Whether all of the stream has arrived. */
bool input_stream_is_whole(const struct input_stream *input);

/* Accepts NULL. */
void input_stream_free(struct input_stream *input);
