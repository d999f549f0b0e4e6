/* tracker.h: Takes one job from Submit to its result. It sends the input and reads the output by
 * offset, so that a broken connection loses and repeats nothing. Every client of ours uses it. */
#pragma once
#include "clients/core/connection.h"
#include "clients/core/submission.h"
#include "proto/message.h"
#include "proto/model/stream.h"

struct tracker;

enum tracking {
    TRACK_TO_END,    /* All output, then the result. */
    TRACK_TO_NOW,    /* The output so far, and the result if there is one. */
    TRACK_RESULT,    /* No output; only the result. */
    TRACK_ADMISSION, /* Only until the broker has the job and all its input. */
};

/* None is called from inside a function of this module. Only on_done may free the tracker. */
struct tracker_handlers {
    void (*on_output)(void *context, enum stream stream, Bytes data);
    /* The job has been started again, and its output so far no longer counts. */
    void (*on_restart)(void *context);
    /* At most one of these is set. Both last until this returns. */
    void (*on_done)(void *context, const PbResult *result, const struct error *error);
    void *context;
    /* The job has begun to wait for a second person. May be NULL. */
    void (*on_approval_needed)(void *context, const char *job_id);
    /* A background job dropped this much before it was read. May be NULL. */
    void (*on_dropped)(void *context, enum stream stream, uint64_t bytes);
};

/* The submission must outlive the tracker. Its job is given a key if it has none. Unless it is only
 * tracked to its admission, it is attached. Its `wait_ms` is also the longest that a cancel may
 * have to wait, since the job's id comes with the first answer. */
struct tracker *tracker_submit(struct connection *connection, const struct submission *submission,
                               enum tracking tracking, const struct tracker_handlers *handlers);

/* For a job that exists already. */
struct tracker *tracker_follow(struct connection *connection, const char *job_id,
                               enum tracking tracking, const struct tracker_handlers *handlers);

/* Accepts NULL. */
void tracker_free(struct tracker *tracker);
DEFINE_RELEASE(struct tracker *, tracker_free)

/* NULL until the broker has the job. */
const char *tracker_job_id(const struct tracker *tracker);

/* How much of the input stream that it is sending has reached the broker. */
uint64_t tracker_sent_bytes(const struct tracker *tracker);

/* While it is held, it asks for no more output. */
void tracker_hold(struct tracker *tracker, bool is_held);

/* Asks for the job to be ended. Its last output and its result still come. */
void tracker_cancel(struct tracker *tracker);
