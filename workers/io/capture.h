/* capture.h: Reads a job's output from its pipes, and keeps it until the broker has stored it. When
 * 4 MiB is waiting, the pipes are left unread, so the job blocks. */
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

/* These settings are for one stage of a job. */
struct capture_stage {
    uint64_t limit_bytes; /* This is for stdout and stderr together. */
    /* If this is set, standard output is also added to it. More than twice the size that a case
     * can expect is then an overflow. */
    struct evbuffer *copy;
    bool only_copies;  /* Standard output goes only to `copy`. */
    bool drops_excess; /* Output past the limit is dropped, and does not count as an overflow. */
};

/* Call this before each stage of a job. */
void capture_restart(struct capture *capture, const struct capture_stage *stage);

/* Adds to a stream as if the job had written it, whatever the stage's limit. */
void capture_add(struct capture *capture, enum stream stream, Bytes data);

/* Gives the descriptor that the job writes that stream to. */
int capture_open(struct capture *capture, enum stream stream, int *ret_job_fd);

/* Call this when the job has ended. It reads what is in the pipes now, and gives their descriptors
 * to the caller. */
void capture_finish(struct capture *capture, int ret_fds[OUTPUT_STREAM_COUNT]);

/* Whether the job wrote more than the limit. If so, exactly the limit was kept. */
bool capture_overflowed(const struct capture *capture);

/* Whether a runtime has reported, in the present stage, that its heap is full. */
bool capture_saw_full_heap(const struct capture *capture);

/* Returns how many bytes of the stream have been captured, whether or not the broker has stored
 * them. */
uint64_t capture_size(const struct capture *capture, enum stream stream);

size_t capture_unstored_bytes(const struct capture *capture);

/* Returns how many of the unstored bytes have not been given out by capture_chunks. */
size_t capture_unsent_bytes(const struct capture *capture);

/* Copies the oldest unsent bytes, at most CHUNK_BYTES_MAX of each stream. */
size_t capture_chunks(struct capture *capture, struct arena *arena, PbChunk ***ret_chunks);

/* Says how stdout and stderr are interleaved. Returns NULL if one of them is empty. */
PbOutputOrder *capture_order(const struct capture *capture, struct arena *arena);

/* Marks all the unstored bytes as unsent, so that they are sent again. */
void capture_rewind(struct capture *capture);

/* Drops the bytes before these offsets, which the broker has stored. */
void capture_acknowledge(struct capture *capture, PbOffsets *stored);
