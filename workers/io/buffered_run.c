#include "workers/io/buffered_run.h"

#include "base/file.h"
#include "base/packet.h"
#include "base/text.h"
#include "proto/model/result.h"
#include "workers/io/input_file.h"
#include "workers/io/pipe.h"

static void on_output(void *context)
{
}

int buffered_run_open(struct buffered_run *streams, struct event_base *loop, struct run *run,
                      Bytes input, uint64_t output_bytes_max)
{
    int *fds = run->fds;
    int status = 0;

    streams->capture = capture_new(loop, &(struct capture_settings){on_output});
    capture_restart(streams->capture,
                    &(struct capture_stage){output_bytes_max, .drops_excess = true});
    if (fds[RUN_STDIN] < 0)
        status = input_file_open(input, bytes_of(NULL, 0), &streams->input_fd, &fds[RUN_STDIN]);
    if (status == 0 && fds[RUN_STDOUT] < 0)
        status = capture_open(streams->capture, STREAM_STDOUT, &fds[RUN_STDOUT]);
    if (status == 0)
        status = capture_open(streams->capture, STREAM_STDERR, &fds[RUN_STDERR]);
    if (status < 0 || run->plan->n_fetch == 0)
        return status;
    return shared_file_open("fetched", &streams->fetched_fd, &fds[RUN_FETCHED]);
}

void buffered_run_finish(struct buffered_run *streams, PbResult *result, struct arena *arena)
{
    int fds[OUTPUT_STREAM_COUNT];
    PbChunk **chunks = NULL;

    capture_finish(streams->capture, fds);
    fds_release(fds, OUTPUT_STREAM_COUNT);
    for (size_t count = capture_chunks(streams->capture, arena, &chunks); count > 0; count--)
        result_set_output(result, arena,
                          text_equal(chunks[count - 1]->stream, stream_name(STREAM_STDOUT))
                              ? STREAM_STDOUT
                              : STREAM_STDERR,
                          chunks[count - 1]->data);
}

void buffered_run_close(struct buffered_run *streams)
{
    capture_free(TAKE_POINTER(streams->capture));
    input_file_close(&streams->input_fd);
    fd_release(&streams->fetched_fd);
}
