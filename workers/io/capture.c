#include "workers/io/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "proto/message.h"
#include "proto/model/comparison.h"
#include "workers/io/heap_watch.h"
#include "workers/io/output_order.h"
#include "workers/io/pipe.h"

#define UNSTORED_BYTES_MAX (4 * MIB)
#define PIPE_USUAL_BYTES (64 * KIB)
/* A job that keeps its pipe full gets a larger one, and so is woken less often. */
#define WIDE_PIPE_BYTES (512 * KIB)

struct output_pipe {
    struct capture *capture;
    int fd;
    struct event *readable; /* NULL while paused or closed. */
    struct evbuffer *unstored;
    uint64_t stored_bytes;
    size_t sent_bytes; /* How many of the unstored bytes have been sent. */
    bool is_wide;
};

struct capture {
    struct event_base *loop;
    struct capture_settings settings;
    struct output_pipe outputs[OUTPUT_STREAM_COUNT];
    struct capture_stage stage;
    uint64_t printed_bytes;
    struct heap_watch heap;
    struct output_order order;
    bool overflowed;
};

static void on_readable(int fd, short what, void *context);

static void output_pipes_regulate(struct capture *capture)
{
    bool has_room = capture_unstored_bytes(capture) < UNSTORED_BYTES_MAX;

    for (struct output_pipe *output = capture->outputs;
         output < capture->outputs + OUTPUT_STREAM_COUNT; output++) {
        if (output->fd < 0 || !has_room)
            loop_forget(&output->readable);
        else if (output->readable == NULL)
            output->readable = loop_watch(capture->loop, output->fd, EV_READ, on_readable, output);
    }
}

static void output_pipe_close(struct output_pipe *output)
{
    loop_forget(&output->readable);
    fd_release(&output->fd);
}

/* Returns how many bytes it took from the pipe. */
static size_t output_pipe_read(struct output_pipe *output, size_t size_max)
{
    struct capture *capture = output->capture;
    struct evbuffer_iovec space;

    evbuffer_reserve_space(output->unstored, (ssize_t)size_max, &space, 1);
    ssize_t got = read(output->fd, memory_require(space.iov_base), size_max);

    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        output_pipe_close(output);
    if (got <= 0)
        return 0;

    size_t kept = (size_t)got;
    if (output != &capture->outputs[STREAM_FETCHED]) {
        kept = MIN(kept, capture->stage.limit_bytes - capture->printed_bytes);
        capture->overflowed |= kept < (size_t)got && !capture->stage.drops_excess;
        capture->printed_bytes += kept;
    }
    if (output == &capture->outputs[STREAM_STDERR])
        heap_watch_add(&capture->heap, bytes_of(space.iov_base, kept));

    bool is_copied = capture->stage.copy != NULL && output == &capture->outputs[STREAM_STDOUT];
    if (is_copied && evbuffer_get_length(capture->stage.copy) + kept > 2 * EXPECTED_BYTES_MAX)
        capture->overflowed = true;
    else if (is_copied)
        evbuffer_add(capture->stage.copy, space.iov_base, kept);
    space.iov_len = is_copied && capture->stage.only_copies ? 0 : kept;
    evbuffer_commit_space(output->unstored, &space, 1);
    output_order_add(&capture->order, (enum stream)(output - capture->outputs), space.iov_len);
    return (size_t)got;
}

static void on_readable(int fd, short what, void *context)
{
    struct output_pipe *output = context;

    int waiting = 0;

    /* If nothing is waiting, reading one byte detects the end of the stream. */
    ioctl(fd, FIONREAD, &waiting);
    size_t got = output_pipe_read(output, MIN(MAX((size_t)waiting, 1), WIDE_PIPE_BYTES));

    if (got == 0)
        return;
    if (got >= PIPE_USUAL_BYTES && !TAKE(output->is_wide, true))
        fcntl(fd, F_SETPIPE_SZ, WIDE_PIPE_BYTES);
    output_pipes_regulate(output->capture);
    output->capture->settings.on_output(output->capture->settings.context);
}

struct capture *capture_new(struct event_base *loop, const struct capture_settings *settings)
{
    struct capture *capture = memory_new(sizeof(*capture));

    capture->loop = loop;
    capture->settings = *settings;
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        capture->outputs[stream] = (struct output_pipe){
            .capture = capture, .fd = -1, .unstored = memory_require(evbuffer_new())};
    return capture;
}

void capture_free(struct capture *capture)
{
    if (capture == NULL)
        return;
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        output_pipe_close(&capture->outputs[stream]);
        evbuffer_free(capture->outputs[stream].unstored);
    }
    output_order_done(&capture->order);
    free(capture);
}

void capture_restart(struct capture *capture, const struct capture_stage *stage)
{
    uint64_t so_far = capture_size(capture, STREAM_STDOUT) + capture_size(capture, STREAM_STDERR);

    capture->stage = *stage;
    /* All of a job's stages together may write at most 1 GiB. */
    if (stage->limit_bytes != CAPTURE_UNLIMITED)
        capture->stage.limit_bytes = MIN(stage->limit_bytes, GIB - MIN(so_far, GIB));
    capture->printed_bytes = 0;
    capture->overflowed = false;
    capture->heap = (struct heap_watch){0};
}

void capture_add(struct capture *capture, enum stream stream, Bytes data)
{
    if (data.len > 0)
        evbuffer_add(capture->outputs[stream].unstored, data.data, data.len);
    output_order_add(&capture->order, stream, data.len);
}

int capture_open(struct capture *capture, enum stream stream, int *ret_job_fd)
{
    int status = pipe_open(PIPE_FROM_JOB, &capture->outputs[stream].fd, ret_job_fd);

    output_pipes_regulate(capture);
    return status;
}

/* This does not read to the end of the stream, because processes that the job left running may
 * write for ever. */
void capture_finish(struct capture *capture, int ret_fds[OUTPUT_STREAM_COUNT])
{
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        struct output_pipe *output = &capture->outputs[stream];
        int left = 0;

        if (output->fd >= 0)
            ioctl(output->fd, FIONREAD, &left);
        for (size_t got = 1; left > 0 && got > 0; left -= (int)got)
            got = output_pipe_read(output, (size_t)left);

        loop_forget(&output->readable);
        ret_fds[stream] = TAKE_FD(output->fd);
    }
}

bool capture_overflowed(const struct capture *capture)
{
    return capture->overflowed;
}

bool capture_saw_full_heap(const struct capture *capture)
{
    return capture->heap.is_exhausted;
}

uint64_t capture_size(const struct capture *capture, enum stream stream)
{
    return capture->outputs[stream].stored_bytes +
           evbuffer_get_length(capture->outputs[stream].unstored);
}

size_t capture_unstored_bytes(const struct capture *capture)
{
    size_t total = 0;

    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        total += evbuffer_get_length(capture->outputs[stream].unstored);
    return total;
}

size_t capture_unsent_bytes(const struct capture *capture)
{
    size_t total = capture_unstored_bytes(capture);

    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        total -= capture->outputs[stream].sent_bytes;
    return total;
}

PbOutputOrder *capture_order(const struct capture *capture, struct arena *arena)
{
    return output_order_describe(&capture->order, arena);
}

void capture_rewind(struct capture *capture)
{
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        capture->outputs[stream].sent_bytes = 0;
}

size_t capture_chunks(struct capture *capture, struct arena *arena, PbChunk ***ret_chunks)
{
    PbChunk **chunks = NULL;
    size_t count = 0;

    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        struct output_pipe *output = &capture->outputs[stream];
        size_t size =
            MIN(evbuffer_get_length(output->unstored) - output->sent_bytes, CHUNK_BYTES_MAX);
        struct evbuffer_ptr start;

        if (size == 0)
            continue;
        Bytes data = bytes_of(arena_take_raw(arena, size), size);
        evbuffer_ptr_set(output->unstored, &start, output->sent_bytes, EVBUFFER_PTR_SET);
        evbuffer_copyout_from(output->unstored, &start, data.data, size);
        ARENA_APPEND(arena, chunks, count,
                     chunk_new(arena, stream, output->stored_bytes + output->sent_bytes, data));
        output->sent_bytes += size;
    }
    *ret_chunks = chunks;
    return count;
}

void capture_acknowledge(struct capture *capture, PbOffsets *stored)
{
    for (enum stream stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        struct output_pipe *output = &capture->outputs[stream];
        uint64_t offset = MAX(*offsets_at(stored, stream), output->stored_bytes);
        size_t size = MIN(offset - output->stored_bytes, evbuffer_get_length(output->unstored));

        evbuffer_drain(output->unstored, size);
        output->stored_bytes += size;
        output->sent_bytes -= MIN(size, output->sent_bytes);
    }
    output_pipes_regulate(capture);
}
