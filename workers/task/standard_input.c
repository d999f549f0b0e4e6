#include "workers/task/standard_input.h"

#include <event2/buffer.h>

#include "base/text.h"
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
    bool is_gathered; /* The range must arrive before the stage starts. */
};

static Bytes text_or_blob(const char *text, const struct cache_claim *blob)
{
    return blob->entry != NULL ? cache_bytes(blob) : bytes_of_text(text);
}

static struct input_parts parts_of(const struct task *task)
{
    const PbCase *item = pipeline_case(task->pipeline);
    const PbJob *job = task->job;
    struct input_parts parts = {0};

    if (item != NULL)
        parts = (struct input_parts){text_or_blob(item->stdin, &task->input_blob),
                                     task->pipeline->case_offset, item->stdin_size};
    else if (task->operation != OPERATION_NONE)
        parts.is_open = job->stdin_open;
    else if (!pipeline_is_compiling(task->pipeline))
        parts = (struct input_parts){job_stdin(job), files_chunked_bytes(job->files, job->n_files),
                                     job->stdin_size, job->stdin_open};

    uint64_t total = parts.first.len + parts.size;
    parts.is_file = total <= STDIN_FILE_BYTES_MAX && !parts.is_open && job->tty == NULL;
    parts.is_gathered = parts.is_file || job_has_judge(job);
    return parts;
}

/* Starts reading into `prefetched`, or returns whether that has finished. */
static bool prefetch_advance(struct task *task, struct input_stream_settings *settings)
{
    settings->has_more = true;
    if (task->prefetch == NULL)
        task->prefetch = input_stream_new_gathering(settings, task->prefetched, task->next_stage);
    return input_stream_is_whole(task->prefetch);
}

static bool blob_gather(struct task *task, const char *digest, struct cache_claim *claim)
{
    struct input_stream_settings settings = task_input_settings(task, STREAM_FILES);
    enum cache_answer answer = text_is_empty(digest)
                                   ? CACHE_HIT
                                   : cache_claim(task->worker->cache, task->assignment->owner,
                                                 digest, claim, task->next_stage);

    settings.digest = digest;
    if (answer != CACHE_MISS || !prefetch_advance(task, &settings))
        return answer == CACHE_HIT;
    input_stream_free(TAKE_POINTER(task->prefetch));
    cache_fill(claim, task->prefetched);
    return true;
}

bool standard_input_gather(struct task *task)
{
    const PbCase *item = pipeline_case(task->pipeline);

    if (item != NULL && !(blob_gather(task, item->stdin_digest, &task->input_blob) &&
                          blob_gather(task, item->expected_digest, &task->expected_blob)))
        return false;

    /* In the stream, a case's expected output directly follows its input. */
    struct input_stream_settings settings = task_input_settings(task, STREAM_FILES);
    struct input_parts parts = parts_of(task);
    settings.start = parts.is_gathered ? parts.start : parts.start + parts.size;
    settings.end = parts.start + parts.size + (item != NULL ? item->expected_size : 0);
    return settings.start == settings.end || prefetch_advance(task, &settings);
}

static Bytes gathered_part(const struct task *task, size_t offset, size_t size)
{
    return size > 0 ? bytes_of(evbuffer_pullup(task->prefetched, -1) + offset, size)
                    : bytes_of("", 0);
}

struct case_data standard_input_case(const struct task *task)
{
    const PbCase *item = pipeline_case(task->pipeline);
    struct input_parts parts = parts_of(task);
    size_t input_size = parts.is_gathered ? parts.size : 0;

    if (item == NULL)
        return (struct case_data){0};
    if (item->chunked)
        return (struct case_data){gathered_part(task, 0, input_size),
                                  gathered_part(task, input_size, item->expected_size)};
    return (struct case_data){parts.first,
                              text_or_blob(item->expectation_case != 0 ? item->expected_stdout : "",
                                           &task->expected_blob)};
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

    if (!parts.is_file)
        return pipe_connect(task, &parts);
    return input_file_open(parts.first, gathered_part(task, 0, parts.size), &task->stdin_file_fd,
                           &task->run.fds[RUN_STDIN]);
}

void standard_input_close(struct task *task)
{
    input_stream_free(TAKE_POINTER(task->prefetch));
    input_stream_free(TAKE_POINTER(task->stdin_input));
    input_file_close(&task->stdin_file_fd);
    evbuffer_drain(task->prefetched, SIZE_MAX);
    cache_release(&task->input_blob);
    cache_release(&task->expected_blob);
}
