#include "proto/model/job.h"

#include "base/text.h"
#include "proto/model/result.h"

bool job_has_program(const PbJob *job)
{
    return job->n_argv > 0 || !text_is_empty(job->shell) || !text_is_empty(job->language) ||
           job->image_command;
}

bool job_has_judge(const PbJob *job)
{
    return job->checker != NULL || job->interactor != NULL || !text_is_empty(job->test_code);
}

bool job_is_cell(const PbJob *job)
{
    return !text_is_empty(job->session) && !text_is_empty(job->language);
}

const PbJudge *job_judge(const PbJob *job, enum judge_role role, struct arena *arena)
{
    if (role == JUDGE_CHECKER || text_is_empty(job->test_code))
        return role == JUDGE_CHECKER ? job->checker : job->interactor;

    PbJudge *tests = pb_judge_new(arena);
    tests->language = job->language;
    tests->code = job->test_code;
    tests->files = job->test_files;
    tests->n_files = job->n_test_files;
    tests->protocol = PROTOCOL_TESTS;
    tests->limits = job->test_limits;
    return tests;
}

const char *job_judge_name(const PbJob *job, enum judge_role role)
{
    if (role == JUDGE_CHECKER)
        return "checker";
    return text_is_empty(job->test_code) ? "interactor" : "test_code";
}

struct string_list job_blobs(const PbJob *job, struct arena *arena)
{
    struct string_list digests = {0};

    for (size_t i = 0; i < 2 * job->n_cases; i++) {
        const PbCase *item = job->cases[i / 2];
        char *digest = i % 2 == 0 ? item->stdin_digest : item->expected_digest;

        if (!text_is_empty(digest))
            ARENA_APPEND(arena, digests.items, digests.count, digest);
    }
    return digests;
}

void job_add_file(PbJob *job, char *path, Bytes content, struct arena *arena)
{
    PbFile **files = arena_take(arena, (job->n_files + 1) * sizeof(PbFile *));
    PbFile *file = files[job->n_files] = pb_file_new(arena);

    for (size_t i = 0; i < job->n_files; i++)
        files[i] = job->files[i];
    file->path = path;
    file->content_bytes = content;
    job->files = files;
    job->n_files++;
}

Bytes job_code(const PbJob *job)
{
    return bytes_or_text(job->code_bytes, job->code);
}

Bytes job_stdin(const PbJob *job)
{
    return bytes_or_text(job->stdin_bytes, job->stdin);
}

size_t job_fetch_count(const PbJob *job)
{
    return job->n_fetch + job->n_fetch_bytes;
}

char *job_fetch_path(const PbJob *job, size_t position, struct arena *arena)
{
    if (position < job->n_fetch)
        return job->fetch[position];

    Bytes path = job->fetch_bytes[position - job->n_fetch];
    return arena_copy(arena, path.data, path.len);
}

void job_add_fetch(PbJob *job, const char *path, struct arena *arena)
{
    if (text_is_valid(path, strlen(path)))
        ARENA_APPEND(arena, job->fetch, job->n_fetch, (char *)path);
    else
        ARENA_APPEND(arena, job->fetch_bytes, job->n_fetch_bytes, bytes_of(path, strlen(path)));
}

void job_inherit_variables(PbJob *job, const PbJob *parent, struct arena *arena)
{
    PbJobEnvEntry **own = TAKE_POINTER(job->env);
    size_t own_count = TAKE(job->n_env, 0);

    for (size_t i = 0; i < parent->n_env; i++)
        message_map_put(job, "env", parent->env[i]->key, parent->env[i]->value, arena);
    for (size_t i = 0; i < own_count; i++)
        message_map_put(job, "env", own[i]->key, own[i]->value, arena);
}

uint64_t job_chunked_bytes(const PbJob *job)
{
    uint64_t total = files_chunked_bytes(job->files, job->n_files) + job->stdin_size;

    for (size_t i = 0; i < job->n_cases; i++)
        if (job->cases[i]->chunked)
            total += (uint64_t)job->cases[i]->stdin_size + job->cases[i]->expected_size;
    return total;
}

bool job_asks_for_gvisor(const PbJob *job)
{
    return text_equal(job->isolation, ISOLATION_GVISOR);
}
