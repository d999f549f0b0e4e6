#include "workers/task/compilation.h"

#include "base/file.h"
#include "base/text.h"
#include "proto/model/result.h"
#include "workers/compilers/reuse.h"

#define BUILT_BYTES_KEPT (32 * MIB)

static PbResult *earlier_replay(struct task *task, struct arena *arena)
{
    struct pipeline *pipeline = task->pipeline;
    Bytes packed =
        cache_get(task->worker->compilations, task->assignment->owner, pipeline->reuse_name);
    const PbCompilation *earlier =
        packed.data != NULL ? message_unpack(arena, PB_COMPILATION, packed) : NULL;

    if (earlier == NULL ||
        file_in_memory("built", earlier->built.data, earlier->built.len, &pipeline->built_fd) < 0)
        return NULL;
    for (size_t i = 0; i < earlier->n_output; i++) {
        enum stream stream;

        if (stream_parse_output(earlier->output[i]->stream, &stream) == 0)
            capture_add(task->compiler_capture, stream, earlier->output[i]->data);
    }

    PbResult *result = message_copy(task->arena, earlier->result);
    result->usage = pb_usage_new(task->arena);
    result->usage->reused = true;
    return result;
}

PbResult *compilation_begin(struct task *task, struct plan_setting *setting, struct arena *arena)
{
    struct pipeline *pipeline = task->pipeline;

    /* A held sandbox's files change from job to job, and its mounts are fixed when it starts. */
    if (task->assignment->placement != NULL || !task->isolation->features.confines ||
        pipeline->must_be_cold)
        return NULL;

    const char *name = reuse_name(task->job, setting, arena);
    pipeline->reuse_name =
        name != NULL
            ? arena_format(task->arena, "%s %s", task->isolation->features.enforced.isolation, name)
            : NULL;

    PbResult *result = name != NULL ? earlier_replay(task, arena) : NULL;
    if (result == NULL)
        task->compiler_cache = compiler_caches_attach(task->worker->compiler_caches,
                                                      task->assignment, task->job, setting, arena);
    return result;
}

static uint64_t output_bytes(const struct task *task)
{
    return capture_size(task->compiler_capture, STREAM_STDOUT) +
           capture_size(task->compiler_capture, STREAM_STDERR);
}

static bool output_has_any(const struct task *task, char *const *words, size_t word_count)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbChunk **chunks = NULL;
    size_t count = capture_chunks(task->compiler_capture, arena, &chunks);
    bool is_found = output_bytes(task) > CHUNK_BYTES_MAX;

    capture_rewind(task->compiler_capture);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < word_count; j++)
            is_found |= bytes_contain(chunks[i]->data, words[j]);
    return is_found;
}

/* A job's variables can give the compiler options that do not suit the cache, so for such a job
 * only a silent success is trusted. */
static bool warm_output_stands(const struct task *task)
{
    const PbCompilerCache *cache = task->assignment->language->cache;

    if (task->job->n_env > 0 || (!cache->exact && cache->n_repeat_if == 0))
        return output_bytes(task) == 0;
    return !output_has_any(task, cache->repeat_if, cache->n_repeat_if);
}

/* A compiler that ran out of time would do so again without the cache. But the cache itself takes
 * some memory and disk, and a precompiled header cannot be included twice. */
static bool warm_result_stands(const struct task *task, const PbResult *result)
{
    bool trusts_failure = task->assignment->language->cache->exact && task->job->n_env == 0;

    if (task->stop != TASK_STOP_NONE && task->stop != TASK_STOP_OUTPUT_LIMIT)
        return true;
    if (text_equal(result->verdict, VERDICT_WALL_LIMIT) ||
        text_equal(result->verdict, VERDICT_CPU_LIMIT))
        return true;
    return compiler_has_exited(result) && (result->exit_code == 0 || trusts_failure) &&
           warm_output_stands(task);
}

static void result_keep(struct task *task, PbResult *result)
{
    AUTO_ARENA struct arena *arena = arena_new();
    PbCompilation *kept = pb_compilation_new(arena);
    int built_fd = task->pipeline->built_fd;
    char *built = NULL;
    size_t size = 0;

    if (output_bytes(task) > CHUNK_BYTES_MAX ||
        files_chunked_bytes(result->files, result->n_files) > BUILT_BYTES_KEPT ||
        lseek(built_fd, 0, SEEK_SET) < 0 ||
        fd_read_all(built_fd, arena, BUILT_BYTES_KEPT, &built, &size) < 0)
        return;

    kept->result = result;
    kept->built = bytes_of(built, size);
    kept->n_output = capture_chunks(task->compiler_capture, arena, &kept->output);
    capture_rewind(task->compiler_capture);
    cache_put(task->worker->compilations, task->assignment->owner, task->pipeline->reuse_name,
              message_pack(arena, kept), REUSE_MS);
}

bool compilation_accept(struct task *task, PbResult *result)
{
    struct pipeline *pipeline = task->pipeline;

    if (task->compiler_cache != NULL && !warm_result_stands(task, result)) {
        if (result->error != NULL)
            compiler_caches_warn(task->worker->compiler_caches, task->assignment->language->name,
                                 result->error->message);
        pipeline->must_be_cold = true;
        fd_release(&pipeline->built_fd);
        return false;
    }
    if (result->usage != NULL)
        result->usage->warm = task->compiler_cache != NULL;
    if (pipeline->reuse_name != NULL && task->stop == TASK_STOP_NONE && compiler_has_exited(result))
        result_keep(task, result);
    return true;
}
