#include "workers/task/standard_input.h"

#include <event2/buffer.h>

#include "base/text.h"
#include "proto/model/job.h"
#include "proto/model/result.h"
#include "workers/io/input_file.h"

/* Describes where a stage's input comes from. */
struct input_parts {
    Bytes first;
    /* This range of the "files" stream follows the first bytes. */
    uint64_t start;
    uint64_t size;
    bool is_open; /* The "stdin" stream follows them instead. */
    bool is_file;
};

static struct input_parts parts_of(const struct task *task)
{
    const PbCase *item = pipeline_case(task->pipeline);
    const PbJob *job = task->job;
    struct input_parts parts = {0};

    if (item != NULL)
        parts = (struct input_parts){bytes_of(item->stdin, strlen(item->stdin)),
                                     task->pipeline->case_offset, item->stdin_size};
    else if (task->operation != OPERATION_NONE)
        parts.is_open = job->stdin_open;
    else if (!pipeline_is_compiling(task->pipeline))
        parts = (struct input_parts){job_stdin(job), files_chunked_bytes(job->files, job->n_files),
                                     job->stdin_size, job->stdin_open};

    uint64_t total = parts.first.len + parts.size;
    parts.is_file =
        total > 0 && total <= STDIN_FILE_BYTES_MAX && !parts.is_open && job->tty == NULL;
    return parts;
}

void standard_input_prefetch(struct task *task)
{
    struct input_stream_settings settings = task_input_settings(task, STREAM_FILES);
    const PbCase *item = pipeline_case(task->pipeline);
    struct input_parts parts = parts_of(task);

    /* In the stream, a case's expected output directly follows its input. */
    settings.start = parts.is_file ? parts.start : parts.start + parts.size;
    settings.end = parts.start + parts.size + (item != NULL ? item->expected_size : 0);
    settings.has_more = true;
    if (settings.start == settings.end || task->stop != TASK_STOP_NONE)
        event_active(task->next_stage, EV_TIMEOUT, 0);
    else
        task->prefetch = input_stream_new_gathering(&settings, task->prefetched, task->next_stage);
}

static int pipe_connect(struct task *task, const struct input_parts *parts)
{
    struct input_stream_settings settings =
        task_input_settings(task, parts->is_open ? STREAM_STDIN : STREAM_FILES);

    settings.first = parts->first;
    settings.has_more = parts->is_open || parts->size > 0;
    if (!parts->is_open) {
        settings.start = parts->start;
        settings.end = parts->start + parts->size;
    }
    return input_stream_new(&settings, &task->stdin_input, &task->run.fds[RUN_STDIN]);
}

int standard_input_open(struct task *task)
{
    struct input_parts parts = parts_of(task);
    int status = parts.is_file ? input_file_open(parts.first, task->prefetched, parts.size,
                                                 &task->stdin_file_fd, &task->run.fds[RUN_STDIN])
                               : pipe_connect(task, &parts);

    if (task->pipeline != NULL)
        evbuffer_add_buffer(task->pipeline->expected, task->prefetched);
    return status;
}

void standard_input_close(struct task *task)
{
    input_stream_free(TAKE_POINTER(task->prefetch));
    input_stream_free(TAKE_POINTER(task->stdin_input));
    input_file_close(&task->stdin_file_fd);
}
