#include "proto/job.h"

#include "base/text.h"
#include "proto/result.h"

bool job_has_program(const PbJob *job)
{
    return job->n_argv > 0 || !text_is_empty(job->shell) || !text_is_empty(job->language);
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
    uint64_t total = files_chunked_bytes(job->files, job->n_files);

    for (size_t i = 0; i < job->n_cases; i++)
        if (job->cases[i]->chunked)
            total += (uint64_t)job->cases[i]->stdin_size + job->cases[i]->expected_size;
    return total;
}
