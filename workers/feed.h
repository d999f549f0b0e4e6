/* feed.h: one input stream of a job: what came with the job, then what the broker has for it.
 * It asks for more only when the job has taken the rest, so it holds at most one chunk. */
#pragma once
#include "proto/stream.h"
#include "workers/worker.h"

struct evbuffer;
struct event;
struct feed;

struct feed_settings {
    PbHold *hold; /* Must outlive the feed. */
    enum stream stream;
    Bytes first;
    bool has_more;
    /* The part of the broker's stream that is wanted. With an end of 0, all from the start on. */
    uint64_t start;
    uint64_t end;
    /* The broker refused to give more, so the job must not see an end of input. */
    void (*on_refused)(void *context, const struct error *error);
    void *context;
};

/* Gives the descriptor that the job reads. */
int feed_new(struct worker *worker, const struct feed_settings *settings, struct feed **ret_feed,
             int *ret_job_fd);

/* Puts it all in a buffer instead, and then activates the event. */
struct feed *feed_new_gathering(struct worker *worker, const struct feed_settings *settings,
                                struct evbuffer *buffer, struct event *on_whole);

/* Accepts NULL. */
void feed_free(struct feed *feed);
