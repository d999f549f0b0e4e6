/* capture.h: Reads a job's output from its pipes and sends it to the broker. Bytes are kept until
 * the broker has stored them; past a bound the pipes are left unread, and the job waits. */
#pragma once
#include "base/arena.h"
#include "base/loop.h"
#include "proto/model/stream.h"

#define CAPTURE_UNLIMITED UINT64_MAX

struct capture;

struct evbuffer;

struct capture_settings {
    /* Called after each read. It must not free the capture. */
    void (*on_output)(void *context);
    void *context;
};

struct capture *capture_new(struct event_base *loop, const struct capture_settings *settings);

/* Accepts NULL. */
void capture_free(struct capture *capture);

/* For each stage of a job. The limit is for stdout and stderr together. If `copy` is not NULL,
 * standard output also goes there, up to twice what a case can expect. */
void capture_restart(struct capture *capture, uint64_t limit_bytes, struct evbuffer *copy);

/* Gives the descriptor that the job writes that stream to. */
int capture_open(struct capture *capture, enum stream stream, int *ret_job_fd);

/* Takes what is in the pipes at this moment, and gives them up. Call when the job has ended. */
void capture_finish(struct capture *capture, int ret_fds[OUTPUT_STREAM_COUNT]);

/* Whether the job wrote more than the limit. Exactly the limit was kept. */
bool capture_overflowed(const struct capture *capture);

/* How much of a stream has been kept, stored or not. */
uint64_t capture_size(const struct capture *capture, enum stream stream);

size_t capture_unstored_bytes(const struct capture *capture);

/* Of those, how many have not been given out as chunks. */
size_t capture_unsent_bytes(const struct capture *capture);

/* Copies the oldest unsent bytes, at most CHUNK_BYTES_MAX of each stream. */
size_t capture_chunks(struct capture *capture, struct arena *arena, PbChunk ***ret_chunks);

/* All that is unstored counts as unsent again. */
void capture_rewind(struct capture *capture);

/* Forgets the bytes before these offsets. */
void capture_acknowledge(struct capture *capture, PbOffsets *stored);
